// container_writer: builds a table inside a message, and sends it as it is.
#include <iostream>

#include <shmbroker/shmbroker.hpp>

#include "calibration.hpp"

int main() try {
  using namespace calibration;
  shmbroker::Session session = shmbroker::Session::open("container");
  shmbroker::Sender out = session.sender("tables");
  shmbroker::Message message = out.allocate(1 << 20);

  Heap heap(ipc::create_only, message.writable().data(), message.size());
  Table& table = *heap.construct<Table>("gains")(heap.get_segment_manager());
  for (int module = 1; module <= 3; ++module)
    table.emplace(module, Gains(100 * static_cast<std::size_t>(module), static_cast<float>(module) / 2,
                                heap.get_segment_manager()));
  heap.get_segment_manager()->shrink_to_fit();
  message.shrink(heap.get_size());

  std::cout << "writer: a table of " << table.size() << " modules in "
            << shmbroker::format_size(message.size()) << " at "
            << static_cast<const void*>(message.bytes().data()) << std::endl;
  out.send(std::move(message));
  out.drain();  // the session ends with its last client
  return 0;
} catch (const std::exception& error) {
  std::cerr << "container_writer: " << error.what() << '\n';
  return 1;
}
