// stream send ring|zeromq USER: sends numbered messages until SIGTERM, in a session that USER may join.
// stream receive ring|zeromq OWNER: checks each to the end of the stream.
// Each keeps its count in the file ROLE-LINK, which can be read with no daemon.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>

#include "os/fd.hpp"
#include "support/payload.hpp"

namespace {

using namespace shmbroker;
using namespace std::chrono_literals;

std::atomic<bool> stopping{false};

void note(const os::Fd& file, std::uint64_t count) {
  const std::string text = std::to_string(count) + "\n";
  os::check(::pwrite(file.get(), text.data(), text.size(), 0), "write the count");
}

void send(Sender out, const os::Fd& file) {
  constexpr std::array<std::size_t, 3> sizes{64, 1000, 20000};
  for (std::uint64_t count = 0; !stopping; note(file, ++count)) {
    testing::send_numbers(out, count, 1, sizes.at(count % sizes.size()));
    std::this_thread::sleep_for(10ms);  // leaves most of an emulated processor to systemd
  }
}

void receive(Receiver in, const os::Fd& file) {
  for (std::uint64_t count = 0;; note(file, ++count)) {
    Result<Message> message = in.receive();
    if (message.status() == Status::end_of_stream) return;
    if (testing::number_of(message.value()) != count)
      throw std::runtime_error("message " + std::to_string(count) + " is missing or out of order");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::invalid_argument("usage: stream send|receive ring|zeromq USER");
  const std::string role = argv[1];
  const std::string link = argv[2];
  const ChannelOptions options{
      .link = link == "ring" ? Link::ring : Link::zeromq, .capacity = 16, .wait = Wait::block};
  const os::Fd file(
      os::check(::open((role + "-" + link).c_str(), O_WRONLY | O_CREAT, 0644), "create a file"));
  if (role == "send") {
    static_cast<void>(std::signal(SIGTERM, [](int) { stopping = true; }));
    send(Session::open("stream", {.users = std::vector<std::string>{argv[3]}, .connect_timeout = 60s})
             .sender(link, options),
         file);
  } else {
    receive(Session::open("stream", {.owner = argv[3], .connect_timeout = 60s}).receiver(link, options),
            file);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "stream: " << error.what() << '\n';
  return 1;
}
