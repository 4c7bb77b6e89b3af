#include <iostream>

#include "commands.hpp"
#include "monitor/sample.hpp"
#include "session_json.hpp"
#include "table.hpp"

namespace shmctl {

int list(const SessionArguments& arguments) {
  using shmbroker::format_size;
  const auto sessions = connect_now().sessions();
  if (arguments.json) {
    Json array = Json::array();
    for (const auto& session : sessions) array.push_back(to_json(session));
    std::cout << array.dump(2) << '\n';
    return 0;
  }
  Table table({"SESSION", "USER", ">SIZE", ">USED", ">COMMITTED", ">CLIENTS", "PERSISTENT"});
  for (const auto& session : sessions) {
    table.add({session.name, user_name(session.uid), format_size(session.size_bytes),
               format_size(used_in_segments(session)), format_size(session.committed_bytes),
               std::to_string(session.client_count), session.is_persistent ? "yes" : "no"});
  }
  table.print();
  return 0;
}

}  // namespace shmctl
