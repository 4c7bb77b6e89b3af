// container_reader: reads the table where it lies, through a mapping that it cannot write to.
#include <iostream>
#include <numeric>

#include <shmbroker/shmbroker.hpp>

#include "calibration.hpp"

int main() try {
  using namespace calibration;
  shmbroker::Session session = shmbroker::Session::open("container", {.read_only = true});
  const shmbroker::Message message = session.receiver("tables").receive().value();

  // Boost takes a pointer to non-const, but a look-up writes nothing.
  Heap heap(ipc::open_only, const_cast<std::byte*>(message.bytes().data()), message.size());
  const Table* table = heap.find<Table>("gains").first;
  if (table == nullptr) throw std::runtime_error("the message has no table of gains");
  std::cout << "reader: found it at " << static_cast<const void*>(message.bytes().data()) << '\n';
  for (const auto& [module, gains] : *table)
    std::cout << "    module " << module << ": " << gains.size() << " gains with a sum of "
              << std::accumulate(gains.begin(), gains.end(), 0.0F) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "container_reader: " << error.what() << '\n';
  return 1;
}
