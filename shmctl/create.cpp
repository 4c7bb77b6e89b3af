#include <iostream>

#include "commands.hpp"

namespace shmctl {

int create(const SessionArguments& arguments) {
  shmbroker::Node node = shmbroker::Node::connect();
  node.create(arguments.session, arguments.options);
  std::cout << "session " << shmbroker::quote(arguments.session) << " is persistent, with a size of "
            << shmbroker::format_size(node.session(arguments.session).size_bytes) << '\n';
  return 0;
}

}  // namespace shmctl
