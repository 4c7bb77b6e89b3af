#include <shmbroker/array.hpp>

#include <algorithm>
#include <charconv>
#include <cstring>

#include <shmbroker/sender.hpp>

#include "client/base/errors.hpp"

namespace shmbroker {
namespace {

void require_elements(const ArrayHeader& header, std::uint64_t size) {
  if (header.dimensions > ArrayHeader::max_dimensions) {
    detail::fail(Errc::invalid_argument, "an array has ", header.dimensions, " dimensions, and the most is ",
                 ArrayHeader::max_dimensions, "; reshape it");
  }
  const auto shape = std::span(header.shape).first(header.dimensions);
  if (std::ranges::count(shape, 0U) != 0) return;
  std::uint64_t end = header.item_size;
  bool overflows = false;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::uint64_t reach = 0;
    overflows = overflows || __builtin_mul_overflow(shape[axis] - 1, header.strides[axis], &reach) ||
                __builtin_add_overflow(end, reach, &end);
  }
  if (overflows || end > size) {
    detail::fail(Errc::invalid_argument, "the shape and strides of an array reach beyond its ", size,
                 " bytes; correct its header");
  }
}

}  // namespace

ArrayHeader describe_array(std::string_view dtype, std::span<const std::uint64_t> shape) {
  ArrayHeader header;
  const char* const end = dtype.data() + dtype.size();
  if (dtype.size() < 3 || dtype.size() > header.dtype_text.size() || dtype.find_first_of("<>|") != 0 ||
      dtype.find_first_of("biufcSV") != 1 || std::from_chars(&dtype[2], end, header.item_size).ptr != end ||
      header.item_size == 0) {
    detail::fail(Errc::invalid_argument, "the dtype ", proto::quote(dtype),
                 " is not a byte order, a kind and a size; write it like \"<u2\" or \"<f8\"");
  }
  std::ranges::copy(dtype, header.dtype_text.begin());
  header.dimensions = static_cast<std::uint32_t>(std::min<std::size_t>(shape.size(), UINT32_MAX));
  std::uint64_t stride = header.item_size;
  for (std::size_t axis = std::min(shape.size(), header.shape.size()); axis-- > 0; stride *= shape[axis]) {
    header.shape[axis] = shape[axis];
    header.strides[axis] = stride;
  }
  require_elements(header, INT64_MAX);
  return header;
}

Message make_array(Sender& sender, const ArrayHeader& header, Message&& elements) {
  require_elements(header, elements.size());
  std::array<Message, 2> parts{sender.allocate(sizeof header)};
  std::memcpy(parts[0].writable().data(), &header, sizeof header);
  parts[1] = std::move(elements);
  try {
    return Message::join(parts);
  } catch (...) {
    elements = std::move(parts[1]);
    throw;
  }
}

ArrayView view_array(const Message& message) {
  ArrayView array;
  if (message.part_count() != 2 || message.size() != sizeof array.header ||
      std::memcmp(message.bytes().data(), array.header.magic.data(), array.header.magic.size()) != 0) {
    detail::fail(Errc::invalid_argument,
                 "the message is not an array; send it with make_array, or with send_array in Python");
  }
  std::memcpy(static_cast<void*>(&array.header), message.bytes().data(), sizeof array.header);
  array.bytes = *++message.parts().begin();
  require_elements(array.header, array.bytes.size());
  return array;
}

}  // namespace shmbroker
