// pipeline_producer FILE zeromq|ring: reads a file straight into shared memory, and sends it in pieces.
#include <fstream>
#include <iostream>

#include <shmbroker/shmbroker.hpp>

int main(int argc, char** argv) try {
  using namespace shmbroker;
  if (argc != 3) throw std::invalid_argument("usage: pipeline_producer FILE zeromq|ring");
  std::ifstream file(argv[1], std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + quote(argv[1]));
  file.exceptions(std::ios::badbit);

  Session session = Session::open("pipeline");
  Sender out = session.sender(
      "raw", {.link = std::string_view(argv[2]) == "ring" ? Link::ring : Link::zeromq, .capacity = 8});
  out.wait_for_receivers(1);
  while (file.peek() != EOF) {
    Message piece = out.allocate(1 << 20);
    file.read(reinterpret_cast<char*>(piece.writable().data()), static_cast<std::streamsize>(piece.size()));
    piece.shrink(static_cast<std::size_t>(file.gcount()));
    out.send(std::move(piece));
  }
  return 0;  // The sender closes here. After an exception it would abort, and receivers would get peer_lost.
} catch (const std::exception& error) {
  std::cerr << "pipeline_producer: " << error.what() << '\n';
  return 1;
}
