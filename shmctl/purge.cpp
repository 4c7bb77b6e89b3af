#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "commands.hpp"
#include "table.hpp"

namespace shmctl {
namespace {

using shmbroker::Errc;

void purge_one(shmbroker::Node& node, const std::string& name, const std::string& owner,
               const SessionArguments& arguments) {
  node.purge(name, {.force = arguments.force, .dry_run = arguments.dry_run, .owner = owner});
  std::cout << (arguments.dry_run ? "would purge" : "purged") << " session " << shmbroker::quote(name)
            << " of user " << owner << '\n';
}

void purge_region(shmbroker::Node& node, const std::string& name, const SessionArguments& arguments) {
  using namespace shmbroker;
  const std::string owner = arguments.options.owner.value_or(std::to_string(::geteuid()));
  const SessionInfo session = node.session(arguments.session, owner);
  const std::string subject = "region " + quote(name) + " of session " + quote(arguments.session);
  const auto region = std::ranges::find(session.regions, name, &MemoryInfo::name);
  if (name.empty() || region == session.regions.end())
    throw std::runtime_error("there is no " + subject + "; `shmctl show` lists those there are");
  if (region->creator) throw std::runtime_error(subject + " has a creator; end that client first");
  if (!arguments.dry_run)
    Session::open(arguments.session, {.owner = owner})
        .create_region(region->size_bytes, nullptr, {.name = name})
        .remove();
  std::cout << (arguments.dry_run ? "would purge " : "purged ") << subject << '\n';
}

}  // namespace

int purge(const SessionArguments& arguments) {
  shmbroker::Node node = connect_now();
  const std::optional<std::string>& owner = arguments.options.owner;
  if (arguments.region) {
    purge_region(node, *arguments.region, arguments);
    return 0;
  }
  if (arguments.retained) {
    node.purge(arguments.session,
               {.dry_run = arguments.dry_run, .owner = owner, .retained = arguments.retained});
    std::cout << (arguments.dry_run ? "would purge" : "purged") << " what channel "
              << shmbroker::quote(*arguments.retained) << " of session "
              << shmbroker::quote(arguments.session) << " retains\n";
    return 0;
  }
  if (!arguments.stale) {
    purge_one(node, arguments.session, owner.value_or(user_name(::geteuid())), arguments);
    return 0;
  }
  for (const auto& session : node.sessions()) {
    const std::string user = user_name(session.uid);
    if (session.client_count != 0 || (owner && *owner != user && *owner != std::to_string(session.uid)))
      continue;
    try {
      purge_one(node, session.name, user, arguments);
    } catch (const shmbroker::Error& error) {
      // It has gone or gained a client since the listing, or is only shared with us.
      const Errc errc = error.errc();
      if (errc != Errc::not_found && errc != Errc::in_use && errc != Errc::permission_denied) throw;
    }
  }
  return 0;
}

}  // namespace shmctl
