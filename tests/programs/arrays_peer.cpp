// Takes one array of 32-bit integers in two dimensions from "there", and sends twice its values "back".
#include <cstring>

#include <shmbroker/shmbroker.hpp>

int main() {
  using namespace shmbroker;
  Session session = Session::open("s");
  const Message message = session.receiver("there").receive().value();
  const auto [given, bytes] = view_array(message);
  if (given.dtype() != "<i4" || given.dimensions != 2) return 1;
  Sender out = session.sender("back");
  Message elements = out.allocate(given.shape[0] * given.shape[1] * sizeof(double));
  auto* next = reinterpret_cast<double*>(elements.writable().data());
  for (std::uint64_t row = 0; row < given.shape[0]; ++row) {
    for (std::uint64_t column = 0; column < given.shape[1]; ++column) {
      std::int32_t value = 0;
      std::memcpy(&value, &bytes[row * given.strides[0] + column * given.strides[1]], sizeof value);
      *next++ = 2.0 * value;
    }
  }
  out.send(make_array(out, describe_array("<f8", std::span(given.shape).first(2)), std::move(elements)));
}
