#include "crew.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "worker.hpp"

namespace torture {
namespace {

/// The status of a child that has changed state, or nothing with WNOHANG if it has not.
std::optional<int> wait_for_child(pid_t pid, int options) {
  int status = 0;
  const pid_t changed = os::check(os::restarting([&] { return ::waitpid(pid, &status, options); }), "wait");
  return changed == 0 ? std::nullopt : std::optional(status);
}

[[noreturn]] void become_worker(const Assignment& assignment) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    make_worker(assignment)->work();
    ::_exit(0);
  } catch (const std::exception& error) {
    std::cerr << "fault: " + title(assignment.role, assignment.id) + ": " + error.what() + '\n';
    ::_exit(1);
  }
}

}  // namespace

Crew::~Crew() {
  for (std::size_t place = 0; place < places; ++place) signal(place, SIGKILL);
  for (const Member& member : members_) {
    if (member.pid != 0) os::restarting([&] { return ::waitpid(member.pid, nullptr, 0); });
  }
}

void Crew::start(std::size_t place) {
  const Assignment assignment{.ledger = ledger_,
                              .link = link_,
                              .id = ++last_id_,
                              .role = role_at(place),
                              .is_first = place < role_names.size(),
                              .is_unplanted = is_unplanted_,
                              .seed = static_cast<std::uint32_t>(random_())};
  ledger_.write({Event::born,
                 {},
                 assignment.id,
                 assignment.is_first ? 1U : 0U,
                 static_cast<std::uint32_t>(assignment.role)});
  const pid_t pid = os::check(::fork(), "fork");
  if (pid == 0) become_worker(assignment);
  members_.at(place) = {pid, assignment.id};
}

void Crew::signal(std::size_t place, int number) const {
  if (members_.at(place).pid != 0) ::kill(members_.at(place).pid, number);
}

void Crew::kill(const std::set<std::size_t>& victims,
                const std::function<void(std::size_t, bool)>& after_each) {
  // A victim runs no instruction between its stop and its death, so it dies with the tickets that we read.
  for (const std::size_t place : victims) stop(place);
  // One look for all: the daemon finishes its cleanups before it answers, and we want them to overlap.
  const proto::Description session = look();
  for (const std::size_t place : victims) {
    const Member victim = members_.at(place);
    if (victim.pid != 0) {
      for (const Delivery held : inspector_.held_by(title(role_at(place), victim.id), session, ledger_))
        ledger_.write({Event::ticket, held.channel, victim.id, held.name});
      ledger_.write({Event::killed, {}, victim.id});
      signal(place, SIGKILL);
      wait_for_child(victim.pid, 0);
      note_end(place, 0);
    }
    if (after_each) after_each(place, victim.pid != 0);
  }
}

std::optional<std::size_t> Crew::take_doomed() {
  const WorkerId id = ledger_.doomed.exchange(0);
  for (std::size_t place = 0; id != 0 && place < places; ++place) {
    if (at(place) == id) return place;
  }
  return std::nullopt;
}

void Crew::stop(std::size_t place) {
  if (members_.at(place).pid == 0) return;
  signal(place, SIGSTOP);
  if (const int status = *wait_for_child(members_.at(place).pid, WUNTRACED); !WIFSTOPPED(status))
    note_end(place, status);
}

void Crew::note_end(std::size_t place, int status) {
  const WorkerId id = std::exchange(members_.at(place), {}).id;
  ended_[id] = title(role_at(place), id);
  if (WIFSIGNALED(status))
    throw std::runtime_error(ended_[id] + " was killed by signal " + std::to_string(WTERMSIG(status)));
  if (status != 0)
    throw std::runtime_error(ended_[id] + " failed with status " + std::to_string(WEXITSTATUS(status)));
}

void Crew::await(const std::string& what, const std::function<bool()>& holds) {
  const bool held = eventually([&] {
    for (std::size_t place = 0; place < places; ++place) {
      const pid_t pid = members_.at(place).pid;
      const std::optional<int> status = pid == 0 ? std::nullopt : wait_for_child(pid, WNOHANG);
      if (!status) continue;
      note_end(place, *status);
      if (role_at(place) != Role::producer || !ledger_.is_winding_down) start(place);
    }
    return holds();
  });
  if (!held) {
    throw std::runtime_error("a hang while waiting for " + what + ":\n" +
                             run({program("shmctl"), "show", "s"}).output);
  }
}

void Crew::await_cleanup() {
  await("the daemon to clean up", [&] {
    look();
    return ended_.empty();
  });
}

/// Describes the session, and records what has changed since the last look.
proto::Description Crew::look() {
  proto::Description session = inspector_.describe();
  std::erase_if(ended_, [&](const auto& entry) {
    if (std::ranges::count(session.clients, entry.second, &proto::ClientFacts::name) != 0) return false;
    ledger_.write({Event::gone, {}, entry.first});
    return true;
  });
  if (ended_.empty()) note_counts(session);
  return session;
}

/// The counts are compared as often as they stand still, so that one too high cannot hide one too low.
void Crew::note_counts(const proto::Description& session) {
  const std::optional<proto::Description> before = std::exchange(last_counted_, session);
  if (!before) return;
  const auto growth = [](std::uint64_t from, std::uint64_t to) {
    return static_cast<std::uint32_t>(to - from);
  };
  for (const Channel channel : {Channel::raw, Channel::relayed, Channel::watched, Channel::calls}) {
    const auto then = std::ranges::find(before->channels, title(channel), &proto::ChannelFacts::name);
    const auto now = std::ranges::find(session.channels, title(channel), &proto::ChannelFacts::name);
    // A channel ends with its last endpoint. Its losses then live on only in the session's count.
    if (then == before->channels.end() || now == session.channels.end() || then->id != now->id) continue;
    ledger_.write({Event::counted, channel, 0, growth(then->lost, now->lost),
                   growth(then->redelivered, now->redelivered)});
  }
  ledger_.write({Event::tallied, {}, 0, growth(before->lost, session.lost)});
}

}  // namespace torture
