// Who may do what with a session, and whether a request's settings suit it.
#pragma once

#include "core/records.hpp"
#include "proto/messages.hpp"

namespace shmbroker::core {

/// Who is at the other end of a connection, by the kernel's word.
struct Peer {
  std::uint32_t uid = 0;
  std::uint32_t pid = 0;
  std::vector<std::uint32_t> groups{};
};

bool may_join(const Peer& peer, const SessionRecord& session);

std::string spell_ids(const std::vector<std::uint32_t>& ids);

/// These throw proto::Refusal.
[[noreturn]] void refuse_conflict(std::string_view kind, std::string_view option, std::string_view wanted,
                                  std::string_view actual);
SessionRecord new_session_record(const std::string& name, std::uint32_t uid,
                                 const proto::SessionSettings& settings, std::uint64_t default_size);
void check_settings_match(const SessionRecord& session, const proto::SessionSettings& settings);

}  // namespace shmbroker::core
