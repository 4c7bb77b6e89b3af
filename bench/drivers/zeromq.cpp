#include <unistd.h>
#include <zmq.h>

#include <array>

#include "drivers/drivers.hpp"
#include "harness/loops.hpp"

namespace bench {
namespace {

class ZeromqPort {
 public:
  explicit ZeromqPort(const Setup& setup) {
    const std::string address = "ipc://@shmbench-" + std::to_string(::getppid());
    if (setup.receives()) check(zmq_bind(in_, (address + (setup.first() ? "-back" : "-forth")).c_str()));
    if (setup.sends()) {
      const int retry_ms = 1;
      zmq_setsockopt(out_, ZMQ_RECONNECT_IVL, &retry_ms, sizeof retry_ms);
      check(zmq_connect(out_, (address + (setup.first() ? "-forth" : "-back")).c_str()));
    }
  }
  ZeromqPort(const ZeromqPort&) = delete;
  ZeromqPort& operator=(const ZeromqPort&) = delete;
  ~ZeromqPort() {
    zmq_close(in_);
    zmq_close(out_);
    zmq_ctx_term(context_);
  }

  void send(std::uint64_t number) {
    const std::array<std::uint64_t, 4> metadata{number};
    check(zmq_send(out_, metadata.data(), sizeof metadata, 0));
  }

  std::uint64_t receive() {
    std::array<std::uint64_t, 4> metadata{};
    check(zmq_recv(in_, metadata.data(), sizeof metadata, 0));
    return metadata[0];
  }

 private:
  static void check(int result) {
    if (result < 0) throw std::runtime_error(zmq_strerror(errno));
  }

  void* context_ = zmq_ctx_new();
  void* in_ = zmq_socket(context_, ZMQ_PULL);
  void* out_ = zmq_socket(context_, ZMQ_PUSH);
};

}  // namespace

Driver bare_zeromq() { return drive<ZeromqPort>(); }

}  // namespace bench
