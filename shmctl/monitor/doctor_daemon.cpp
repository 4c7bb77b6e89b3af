#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <sstream>

#include "commands.hpp"
#include "monitor/doctor.hpp"
#include "table.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;
using std::to_string;
using Level = Finding::Level;
namespace fs = std::filesystem;

std::string socket_path() {
  const char* set = std::getenv("SHMBROKER_SOCKET");  // NOLINT(concurrency-mt-unsafe): one thread
  return set != nullptr && *set != '\0' ? set : "/run/shmbroker/control";
}

/// Nothing unless the socket's own mode keeps this process out.
std::optional<Finding> check_socket_mode(const std::string& socket) {
  struct stat status {};
  if (::stat(socket.c_str(), &status) != 0 || ::access(socket.c_str(), W_OK) == 0) return std::nullopt;
  const std::string group = quote(os::group_name(status.st_gid));
  std::ostringstream detail;
  detail << quote(socket) << " does not admit you: it has mode " << std::oct << std::setfill('0')
         << std::setw(4) << (status.st_mode & 0777U) << ", owner " << quote(user_name(status.st_uid))
         << " and group " << group;
  return Finding{Level::failure, "socket", detail.str(),
                 (status.st_mode & S_IWGRP) != 0
                     ? "join the group " + group + ", then log in again"
                     : "run as its owner, or set SHMBROKER_SOCKET to another daemon's socket"};
}

/// The library's errors read "cause; remedy".
Finding failure_of(const Error& error, const std::string& socket) {
  std::error_code ignored;
  const fs::file_type type = fs::status(socket, ignored).type();
  if (type == fs::file_type::not_found) {
    return {Level::failure, "socket", quote(socket) + " does not exist",
            "run `systemctl enable --now shmbrokerd.socket`, or set SHMBROKER_SOCKET; in a container, mount "
            "the socket's folder"};
  }
  if (type != fs::file_type::socket && type != fs::file_type::none) {
    return {Level::failure, "socket", quote(socket) + " is not a socket",
            "set SHMBROKER_SOCKET to the daemon's socket"};
  }
  if (error.errc() == Errc::permission_denied) {
    if (const std::optional<Finding> finding = check_socket_mode(socket)) return *finding;
  }
  const std::string text = error.what();
  const std::size_t split = std::min(text.rfind("; "), text.size());
  std::string remedy = split == text.size() ? "see the limits below" : text.substr(split + 2);
  if (error.errc() == Errc::no_daemon) remedy += "; `systemctl status shmbrokerd` says why a service is down";
  return {Level::failure, error.errc() == Errc::version_mismatch ? "versions" : "socket",
          text.substr(0, split), remedy};
}

std::string systemctl(const NodeInfo& node, const std::string& verb) {
  return (node.manager == "user" ? "`systemctl --user " : "`systemctl ") + verb + " shmbrokerd`";
}

/// The end of a remedy that starts with a change to the configuration.
std::string where_and_how(const NodeInfo& node) {
  if (!node.config_file) return " in a file, and start the daemon with --config";
  return " in " + quote(*node.config_file) + ", then " +
         (node.manager ? systemctl(node, "reload") : "send the daemon SIGHUP");
}

Finding check_configuration(const NodeInfo& node) {
  if (node.config_fault) {
    return {Level::warning, "configuration",
            "the daemon keeps its earlier limits, and could not start afresh: " + *node.config_fault,
            "correct that" + where_and_how(node)};
  }
  return {Level::ok, "configuration",
          node.config_file ? "the daemon found no fault in " + quote(*node.config_file)
                           : "the daemon has no file, and uses the defaults"};
}

Finding check_versions(const NodeInfo& node) {
  if (node.version == version()) return {Level::ok, "versions", "daemon and library are " + node.version};
  return {Level::warning, "versions",
          "the daemon is " + quote(node.version) + " and the library is " + quote(version()) +
              "; they have a protocol in common",
          "upgrade the older one; after an upgrade of the daemon, " +
              (node.manager ? "run " + systemctl(node, "restart") : "start it anew")};
}

Finding check_restart(const NodeInfo& node) {
  constexpr std::uint64_t most_stored = 32002;
  if (!node.manager) {
    return {Level::note, "restart", "sessions end with this daemon",
            "for sessions that outlive a crash or an upgrade, run it as shmbrokerd.service"};
  }
  if (!node.store_capacity) {
    return {Level::ok, "restart",
            "a service manager runs the daemon; it keeps the sessions across a restart if the unit has "
            "FileDescriptorStoreMax=, as the shipped ones do"};
  }
  if (*node.store_capacity >= most_stored)
    return {Level::ok, "restart", "a service manager keeps the sessions across a restart"};
  return {Level::warning, "restart",
          "the service manager keeps " + counted(*node.store_capacity, "descriptor") +
              ", and a restart ends the sessions that need more",
          "set FileDescriptorStoreMax=32768 in the daemon's unit"};
}

void check_quotas(Findings& findings, const NodeInfo& node) {
  const std::size_t before = findings.size();
  for (const QuotaInfo& quota : node.quotas) {
    if (quota.used < quota.limit - quota.limit / 10) continue;
    const bool bytes = quota.resource == "bytes";
    const std::string figures =
        bytes ? format_size(quota.used) + " of its " + format_size(quota.limit)
              : to_string(quota.used) + " of its " + to_string(quota.limit) + " " + quota.resource;
    const std::string parent = quota.uid && quota.is_individual ? "users." + user_name(*quota.uid) : "limits";
    const std::string setting = quote(quota.uid ? parent + "." + quota.resource : "budget");
    findings.push_back({Level::warning, "quotas",
                        (quota.uid ? "user " + user_name(*quota.uid) : "the node") + " has " + figures,
                        quota.uid || bytes ? "raise " + setting + where_and_how(node)
                                           : "raise the daemon's LimitNOFILE= or ulimit -n, and restart it"});
  }
  if (findings.size() == before) findings.push_back({Level::ok, "quotas", "none is more than 90% used"});
}

void check_sessions(Findings& findings, const std::vector<SessionInfo>& sessions) {
  const std::size_t before = findings.size();
  for (const SessionInfo& session : sessions) {
    const std::string name = quote(session.name) + " of user " + user_name(session.uid);
    if (session.client_count == 0 && session.committed_bytes != 0) {
      findings.push_back({Level::note, "sessions",
                          name + " has no client, and keeps " + format_size(session.committed_bytes),
                          "if it is left over, remove it with `shmctl purge`"});
    }
    if (session.lost_messages != 0) {
      findings.push_back(
          {Level::warning, "sessions",
           name + " lost " + counted(session.lost_messages, "message") + " with receivers that died",
           "the daemon's log names them; a channel's `redeliver` gives such messages to another"});
    }
    for (const WaiterInfo& waiter : session.waiters) {
      if (waiter.bytes == 0 || waiter.duration < std::chrono::seconds(5)) continue;
      findings.push_back({Level::warning, "sessions",
                          "in " + name + " an allocation of " + format_size(waiter.bytes) +
                              " has waited for " + format_age(waiter.duration),
                          "`shmctl top` shows who holds the memory"});
      break;
    }
  }
  if (findings.size() == before)
    findings.push_back({Level::ok, "sessions", to_string(sessions.size()) + " that you may see"});
}

}  // namespace

std::optional<NodeInfo> check_daemon(Findings& findings) {
  const std::string socket = socket_path();
  Node node;
  NodeInfo info;
  try {
    node = connect_now();
    info = node.info();
  } catch (const Error& error) {
    findings.push_back(failure_of(error, socket));
    return std::nullopt;
  }
  findings.push_back({Level::ok, "socket", "the daemon answers at " + quote(socket)});
  findings.push_back(check_versions(info));
  findings.push_back(check_restart(info));
  findings.push_back(check_configuration(info));
  check_quotas(findings, info);
  try {
    check_sessions(findings, node.sessions());
  } catch (const Error& error) {
    findings.push_back({Level::failure, "sessions", error.what(), "see the limits below"});
  }
  return info;
}

}  // namespace shmctl
