// A frame is a header, and a byte per pixel as its tail. The camera pans over a scene that every process can
// compute, so each pixel can be checked.
#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include <shmbroker/options.hpp>

namespace camera {

struct Frame {
  std::uint64_t number;
  std::uint32_t width;
  std::uint32_t height;
};

inline const shmbroker::ChannelOptions channel{
    .pattern = shmbroker::Pattern::broadcast, .link = shmbroker::Link::ring, .capacity = 64};

class Scene {
 public:
  std::span<const std::byte> pixels(const Frame& frame) {
    constexpr std::size_t pan = 65521;
    const std::size_t size = std::size_t{frame.width} * frame.height;
    while (bytes_.size() < size + pan) bytes_.push_back(static_cast<std::byte>(random_()));
    return std::span(bytes_).subspan(frame.number % pan, size);
  }

 private:
  std::minstd_rand random_;
  std::vector<std::byte> bytes_;
};

}  // namespace camera
