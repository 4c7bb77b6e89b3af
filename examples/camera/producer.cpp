// camera_producer WIDTH HEIGHT FRAMES_PER_SECOND FRAMES: broadcasts frames at a steady rate to three
// consumers.
#include <cmath>
#include <cstring>
#include <iostream>
#include <thread>

#include <shmbroker/shmbroker.hpp>

#include "frame.hpp"

int main(int argc, char** argv) try {
  using namespace shmbroker;
  using Clock = std::chrono::steady_clock;
  if (argc != 5) throw std::invalid_argument("usage: camera_producer WIDTH HEIGHT FRAMES_PER_SECOND FRAMES");
  camera::Frame frame{0, static_cast<std::uint32_t>(std::stoul(argv[1])),
                      static_cast<std::uint32_t>(std::stoul(argv[2]))};
  const std::chrono::duration<double> period(1 / std::stod(argv[3]));
  const std::uint64_t frames = std::stoull(argv[4]);
  camera::Scene scene;
  const std::size_t size = scene.pixels(frame).size();

  Session session = Session::open("camera");
  Producer<camera::Frame> out(session, "frames", camera::channel);
  out.wait_for_receivers(3);
  const auto start = Clock::now();
  for (; frame.number < frames; ++frame.number) {
    std::this_thread::sleep_until(start + static_cast<double>(frame.number + 1) * period);
    Slot<camera::Frame> slot = out.allocate(size);
    *slot = frame;
    std::memcpy(slot.tail().data(), scene.pixels(frame).data(), size);  // the frame grabber's part
    out.send(std::move(slot));
  }
  const double rate =
      static_cast<double>(frames) / std::chrono::duration<double>(Clock::now() - start).count();
  std::cout << "    camera    sent " << frames << " frames, at " << std::lround(rate) << " a second and "
            << std::lround(rate * static_cast<double>(size) / 1e6) << " MB/s" << std::endl;
  return 0;
} catch (const std::exception& error) {
  std::cerr << "camera_producer: " << error.what() << '\n';
  return 1;
}
