// Sends the numbers 0 to N - 1.
#include <cstdint>
#include <iostream>
#include <string>

#include <shmbroker/shmbroker.hpp>

int main(int argc, char** argv) {
  using namespace shmbroker;
  if (argc != 2) {
    std::cerr << "usage: source N\n";
    return 2;
  }
  const std::uint64_t count = std::stoull(argv[1]);
  Session session = Session::open("pipeline");
  Producer<std::uint64_t> out(session, "raw");
  out.wait_for_receivers(1);  // else a short stream could end, with the session, before the filter opens
  for (std::uint64_t number = 0; number < count; ++number) out.send(number);
}
