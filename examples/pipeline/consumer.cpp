// pipeline_consumer FILE zeromq|ring: writes the stream to a file, and prints its rate.
#include <chrono>
#include <fstream>
#include <iostream>

#include <shmbroker/shmbroker.hpp>

int main(int argc, char** argv) try {
  using namespace shmbroker;
  using Clock = std::chrono::steady_clock;
  if (argc != 3) throw std::invalid_argument("usage: pipeline_consumer FILE zeromq|ring");
  Session session = Session::open("pipeline");
  Receiver in = session.receiver(
      "processed", {.link = std::string_view(argv[2]) == "ring" ? Link::ring : Link::zeromq, .capacity = 8});
  std::ofstream file(argv[1], std::ios::binary);

  Result<Message> piece = in.receive();
  const auto start = Clock::now();
  std::uint64_t bytes = 0;
  for (; piece; piece = in.receive()) {
    file.write(reinterpret_cast<const char*>(piece->bytes().data()),
               static_cast<std::streamsize>(piece->size()));
    if (!file.flush()) throw std::runtime_error("cannot write " + quote(argv[1]));
    bytes += piece->size();
  }
  if (piece.status() != Status::end_of_stream) throw std::runtime_error("the stream was cut off");
  const std::chrono::duration<double> time = Clock::now() - start;
  std::cout << format_size(bytes) << " at "
            << format_size(static_cast<std::uint64_t>(static_cast<double>(bytes) / time.count())) << "/s\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << "pipeline_consumer: " << error.what() << '\n';
  return 1;
}
