// Checks that all N numbers come, in order and transformed.
#include <cstdint>
#include <iostream>
#include <string>

#include <shmbroker/shmbroker.hpp>

int main(int argc, char** argv) {
  using namespace shmbroker;
  if (argc != 2) {
    std::cerr << "usage: sink N\n";
    return 2;
  }
  const std::uint64_t expected = std::stoull(argv[1]);
  Session session = Session::open("pipeline");
  Consumer<std::uint64_t> in(session, "filtered", {.pattern = Pattern::broadcast});

  std::uint64_t count = 0;
  std::uint64_t wrong = 0;
  auto number = in.receive();
  for (; number; number = in.receive(), ++count) {
    if (**number != 2 * count + 1) ++wrong;
  }
  std::cout << "sink: got " << count << " of " << expected << ", " << wrong << " wrong\n";
  return number.status() == Status::end_of_stream && count == expected && wrong == 0 ? 0 : 1;
}
