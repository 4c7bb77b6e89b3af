// camera_consumer archiver|control|monitor FRAMES: checks the order and every pixel of what it gets.
// The archiver takes frames in batches and the control consumer one by one. The monitor is lossy.
#include <cstring>
#include <iomanip>
#include <iostream>

#include <shmbroker/shmbroker.hpp>

#include "frame.hpp"

int main(int argc, char** argv) try {
  using namespace shmbroker;
  if (argc != 3) throw std::invalid_argument("usage: camera_consumer archiver|control|monitor FRAMES");
  const std::string role = argv[1];
  ChannelOptions options = camera::channel;
  options.lossy = role == "monitor";
  Session session = Session::open("camera", {.client_name = role, .read_only = true});
  Consumer<camera::Frame> in(session, "frames", options);

  camera::Scene scene;
  std::uint64_t received = 0;
  std::vector<Slot<const camera::Frame>> batch(role == "archiver" ? 32 : 1);
  for (auto count = in.receive_batch(batch); count.status() != Status::end_of_stream;
       count = in.receive_batch(batch)) {
    for (const auto& frame : std::span(batch).first(count.value())) {
      if (frame->number != received++ + in.missed()) throw std::runtime_error("a frame is out of order");
      const auto pixels = scene.pixels(*frame);
      if (frame.tail().size() != pixels.size() ||
          std::memcmp(frame.tail().data(), pixels.data(), pixels.size()) != 0)
        throw std::runtime_error("a frame is damaged");
    }
  }
  if (received + in.missed() != std::stoull(argv[2])) throw std::runtime_error("frames are missing");
  std::cout << "    " << std::left << std::setw(10) << role << "got " << received
            << " frames in order and intact, and missed " << in.missed() << std::endl;
  return 0;
} catch (const std::exception& error) {
  std::cerr << "camera_consumer: " << error.what() << '\n';
  return 1;
}
