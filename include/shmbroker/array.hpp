// Arrays that C++ and NumPy both understand. An array is a message of two parts: an ArrayHeader, and the
// elements. docs/python.md has the format.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include <shmbroker/export.hpp>
#include <shmbroker/message.hpp>

namespace shmbroker {

class Sender;

struct ArrayHeader {
  static constexpr std::size_t max_dimensions = 16;

  std::array<char, 8> magic{'S', 'H', 'M', 'B', 'A', 'R', 'R', '1'};
  /// As NumPy's `dtype.str`, such as "<u2" or "<f8", filled up with zeroes.
  std::array<char, 16> dtype_text{};
  std::uint32_t item_size = 0;
  std::uint32_t dimensions = 0;
  std::array<std::uint64_t, max_dimensions> shape{};
  std::array<std::uint64_t, max_dimensions> strides{};  ///< In bytes.

  [[nodiscard]] std::string_view dtype() const {
    const std::string_view all(dtype_text.data(), dtype_text.size());
    return all.substr(0, all.find('\0'));
  }
};
static_assert(sizeof(ArrayHeader) == 288);

/// Valid while its message stays as it is.
struct ArrayView {
  ArrayHeader header;
  std::span<const std::byte> bytes;  ///< They hold every element that the header describes.
};

/// The header of elements that lie row by row, as in C. `dtype` is a byte order ('<', '>' or '|'), a kind
/// ('b', 'i', 'u', 'f', 'c', 'S' or 'V') and the size of one element. Throws Errc::invalid_argument.
SHMBROKER_API ArrayHeader describe_array(std::string_view dtype, std::span<const std::uint64_t> shape);

/// Joins a header, which it allocates from `sender`, and the elements into a message that is ready to send.
/// Throws Errc::invalid_argument if they are too few. On failure they stay the caller's.
SHMBROKER_API Message make_array(Sender& sender, const ArrayHeader& header, Message&& elements);

/// Throws Errc::invalid_argument unless the message is an array whose elements are all there.
SHMBROKER_API ArrayView view_array(const Message& message);

}  // namespace shmbroker
