// pipeline_stage zeromq|ring: passes each message on without a copy. A real stage would work on it in place.
#include <iostream>

#include <shmbroker/shmbroker.hpp>

int main(int argc, char** argv) try {
  using namespace shmbroker;
  if (argc != 2) throw std::invalid_argument("usage: pipeline_stage zeromq|ring");
  const ChannelOptions options{.link = std::string_view(argv[1]) == "ring" ? Link::ring : Link::zeromq,
                               .capacity = 8};
  Session session = Session::open("pipeline");
  Sender out = session.sender("processed", options);
  out.wait_for_receivers(1);
  Receiver in = session.receiver("raw", options);
  for (;;) {
    Result<Message> piece = in.receive();
    if (piece.status() == Status::end_of_stream) return 0;
    out.send(std::move(piece).value());  // value() throws on peer_lost, which passes the loss downstream
  }
} catch (const std::exception& error) {
  std::cerr << "pipeline_stage: " << error.what() << '\n';
  return 1;
}
