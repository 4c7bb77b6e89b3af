// The worker processes of one round: two for each role. The crew starts, stops and kills them, and writes to
// the ledger what the audit must know of that.
#pragma once

#include <sys/types.h>

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <set>

#include <shmbroker/options.hpp>

#include "inspector.hpp"
#include "ledger.hpp"

namespace torture {

class Crew {
 public:
  /// Each place has one worker at a time, and always the same role.
  static constexpr std::size_t places = 2 * role_names.size();
  static constexpr Role role_at(std::size_t place) { return static_cast<Role>(place % role_names.size()); }

  Crew(Ledger& ledger, Inspector& inspector, shmbroker::Link link, bool is_unplanted, std::uint32_t seed)
      : ledger_(ledger), inspector_(inspector), link_(link), is_unplanted_(is_unplanted), random_(seed) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  void start(std::size_t place);
  /// The id of the worker at that place, or 0.
  [[nodiscard]] WorkerId at(std::size_t place) const { return members_.at(place).id; }
  void signal(std::size_t place, int number) const;
  /// Stops the workers at those places and records their tickets. Then it kills them one by one, and calls
  /// `after_each` with the place, and with false if that worker had ended by itself.
  void kill(const std::set<std::size_t>& victims,
            const std::function<void(std::size_t place, bool was_killed)>& after_each = {});
  /// The place of the worker that has asked to be killed, if it still lives. Each request is given once.
  std::optional<std::size_t> take_doomed();

  /// Waits until that holds, and replaces the workers that leave meanwhile. Throws if one has failed.
  void await(const std::string& what, const std::function<bool()>& holds);
  /// Waits until the daemon has cleaned up after every worker that has ended, and records its counts.
  void await_cleanup();

 private:
  struct Member {
    pid_t pid = 0;
    WorkerId id = 0;
  };

  void stop(std::size_t place);
  void note_end(std::size_t place, int status);
  proto::Description look();
  void note_counts(const proto::Description& session);

  Ledger& ledger_;
  Inspector& inspector_;
  shmbroker::Link link_;
  bool is_unplanted_;
  std::mt19937 random_;
  std::array<Member, places> members_{};
  WorkerId last_id_ = 0;
  std::map<WorkerId, std::string> ended_;  // with their client names, until the daemon has forgotten them
  std::optional<proto::Description> last_counted_;
};

}  // namespace torture
