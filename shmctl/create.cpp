#include <iostream>

#include "commands.hpp"
#include "progress.hpp"
#include "words.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;

void create_region(Node& node, const std::string& session, const std::string& name,
                   const SessionOptions& options) {
  if (options.numa_nodes && options.numa_nodes->size() != 1)
    throw std::runtime_error("a region lies on one NUMA node; give --numa one, and create a region for each");
  const SessionOptions sharing{
      .users = options.users, .group = options.group, .client_name = "shmctl create"};
  // The session becomes persistent last, so that a failure leaves nothing new.
  Session member = Session::open(session, sharing);
  const Region region = member.create_region(
      options.size.value_or(0), nullptr,
      {.name = name,
       .prefault = options.prefault,
       .lock = options.lock,
       .huge_pages = options.huge_pages,
       .numa_node = options.numa_nodes ? std::optional(options.numa_nodes->front()) : std::nullopt,
       .on_progress = options.on_progress});
  node.create(session, sharing);
}

void print(const std::string& what, const MemoryInfo& memory) {
  const std::string pages = describe_pages(memory);
  std::cout << what << ": " << format_size(memory.size_bytes) << (pages.empty() ? "" : ", ") << pages << '\n';
}

}  // namespace

int create(const SessionArguments& arguments) {
  Node node = Node::connect();
  SessionOptions options = arguments.options;
  {
    Progress progress("prepared", options.size);
    progress.start();
    options.on_progress = [&](std::uint64_t done, std::uint64_t /*total*/) {
      progress.add(done - progress.bytes());
    };
    arguments.region ? create_region(node, arguments.session, *arguments.region, options)
                     : node.create(arguments.session, options);
  }
  const SessionInfo info = node.session(arguments.session);
  std::cout << "session " << quote(arguments.session) << " is persistent, with a size of "
            << format_size(info.size_bytes) << '\n';
  for (std::size_t index = 0; index < info.segments.size(); ++index) {
    if (!describe_pages(info.segments[index]).empty())
      print("segment " + std::to_string(index), info.segments[index]);
  }
  for (const MemoryInfo& region : info.regions) {
    if (region.name == arguments.region) print("region " + quote(region.name), region);
  }
  return 0;
}

}  // namespace shmctl
