// transports_device source|relay|sink: three roles that know only the channels "in" and "out".
// How those travel is up to the configuration, which the environment names.
#include <cstring>
#include <iostream>

#include <shmbroker/shmbroker.hpp>

namespace {

using namespace shmbroker;

constexpr std::uint64_t events = 200;
constexpr std::size_t payload_size = 1 << 20;

void source(Session& session) {
  Sender out = session.sender("out");
  out.wait_for_receivers(1);
  for (std::uint64_t event = 0; event < events; ++event) {
    Message payload = out.allocate(payload_size);
    std::memset(payload.writable().data(), static_cast<int>(event), payload.size());
    out.send(std::move(payload));
  }
  out.drain();
}

void relay(Session& session) {
  Sender out = session.sender("out");
  Receiver in = session.receiver("in");
  out.wait_for_receivers(1);
  for (Result<Message> payload = in.receive(); payload.status() != Status::end_of_stream;
       payload = in.receive())
    out.send(std::move(payload).value());
  out.drain();
}

void sink(Session& session) {
  Receiver in = session.receiver("in");
  std::vector<std::byte> expected(payload_size);
  std::uint64_t event = 0;
  for (Result<Message> payload = in.receive(); payload.status() != Status::end_of_stream;
       payload = in.receive()) {
    std::memset(expected.data(), static_cast<int>(event++), expected.size());
    if (payload.value().size() != expected.size() ||
        std::memcmp(payload->bytes().data(), expected.data(), expected.size()) != 0)
      throw std::runtime_error("an event is damaged");
  }
  if (event != events) throw std::runtime_error("events are missing");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string role = argc == 2 ? argv[1] : "";
  if (role != "source" && role != "relay" && role != "sink")
    throw std::invalid_argument("usage: transports_device source|relay|sink");
  Session session = Session::open("transports", {.id = role});
  (role == "source" ? source : (role == "relay" ? relay : sink))(session);
  std::cout << session.counter(Counter::copies) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "transports_device: " << error.what() << '\n';
  return 1;
}
