#include "torturer.hpp"

#include <csignal>
#include <iostream>
#include <thread>

#include "audit.hpp"

namespace torture {
namespace {

using namespace testing;

constexpr std::uint64_t kills_per_round = 200;
constexpr std::size_t faults_shown = 20;

}  // namespace

Torturer::Torturer(const Settings& settings) : settings_(settings), random_(settings.seed) {
  Node::connect().create("s", {.size = session_size});
}

Totals Torturer::run() {
  // A plant has a calm round of its own, where no random death can excuse it or hide it.
  if (settings_.plant != Plant::none) run_round(settings_.plant);
  while (kills_ < settings_.kills) run_round(Plant::none);
  return totals_;
}

void Torturer::run_round(Plant plant) {
  const auto ledger = Ledger::create();
  Crew crew(*ledger, inspector_, settings_.link, plant == Plant::none, static_cast<std::uint32_t>(random_()));
  for (std::size_t place = 0; place < Crew::places; ++place) crew.start(place);
  crew.await("the workers to start", [&] { return ledger->ready >= Crew::places; });
  crew.await_cleanup();  // for the counts that this round starts from

  if (plant == Plant::none) {
    kill_at_random(crew, *ledger);
  } else if (plant != Plant::leak) {
    await_plant(crew, *ledger, plant);
  }
  wind_down(crew, *ledger);

  const std::vector<std::string> faults = audit(*ledger, totals_);
  for (std::size_t i = 0; i < std::min(faults.size(), faults_shown); ++i)
    std::cerr << "fault: " << faults[i] << '\n';
  if (!faults.empty()) {
    throw std::runtime_error("the audit after " + std::to_string(kills_) +
                             " kills has failed; faults: " + std::to_string(faults.size()));
  }
  check_memory(plant);
}

void Torturer::kill_at_random(Crew& crew, Ledger& ledger) {
  const std::uint64_t goal = std::min(kills_ + kills_per_round, settings_.kills);
  while (kills_ < goal && !ledger.is_nearly_full()) {
    // Now and then a worker is stopped during a burst of kills, so that messages pile up for it.
    const std::size_t stopped = random_() % (4 * Crew::places);
    if (stopped < Crew::places) crew.signal(stopped, SIGSTOP);
    for (auto volleys = 1 + random_() % 2; volleys > 0 && kills_ < goal; --volleys)
      kill_volley(crew, std::min<std::uint64_t>(random_() % 3 == 0 ? 2 + random_() % 2 : 1, goal - kills_));
    if (stopped < Crew::places) crew.signal(stopped, SIGCONT);
    crew.await("progress", [&, enough = ledger.receipts + 50] {
      return ledger.receipts >= enough || ledger.is_nearly_full();
    });
  }
}

/// Kills up to that many workers in quick succession, and the daemon in between when its turn has come.
void Torturer::kill_volley(Crew& crew, std::uint64_t count) {
  std::this_thread::sleep_for(std::chrono::microseconds(random_() % 4000));  // to vary where it lands
  std::set<std::size_t> victims;
  for (std::uint64_t i = 0; i < count; ++i)
    victims.insert(crew.take_doomed().value_or(random_() % Crew::places));
  crew.kill(victims, [&](std::size_t place, bool was_killed) {
    if (was_killed) ++kills_;
    crew.start(place);
    for (; daemon_kills_ * settings_.kills < kills_ * settings_.daemon_kills; ++daemon_kills_)
      daemon_.restart(SIGKILL);
  });
}

void Torturer::await_plant(Crew& crew, Ledger& ledger, Plant plant) {
  ledger.plant = plant;
  crew.await("a worker to commit the planted fault", [&] { return ledger.is_planted.load(); });
  if (const std::optional<std::size_t> place = crew.take_doomed()) {
    crew.kill({*place});
    crew.start(*place);
  }
}

void Torturer::wind_down(Crew& crew, Ledger& ledger) {
  // The producers go first, so that whatever they sent has to come through.
  crew.kill({0, role_names.size()});
  ledger.is_winding_down = true;
  crew.await_cleanup();
  // One look can miss a message that changes its ticket meanwhile, in a share or a join.
  crew.await("the queues to drain", [empty_looks = 0]() mutable {
    empty_looks = inspect().live_messages == 0 ? empty_looks + 1 : 0;
    return empty_looks == 3;
  });
  ledger.write({Event::drained});
  crew.await("every channel to balance", [] {
    return std::ranges::all_of(inspect().channels, [](const ChannelInfo& channel) {
      return channel.addressed_messages == channel.received_messages + channel.discarded_messages &&
             (channel.pattern != Pattern::queue || channel.sent_messages == channel.received_messages);
    });
  });

  crew.start(0);  // a last creator of the named region
  crew.await("the last blocks to be reported", [&] { return crew.at(0) == 0; });
  for (std::size_t place = 0; place < Crew::places; ++place) crew.kill({place});
  crew.await_cleanup();
}

void Torturer::check_memory(Plant plant) {
  Session session = Session::open("s");
  if (plant == Plant::leak) session.sender("stray", {.link = Link::ring}).send(session.allocate(64));
  // The daemon may need a few more turns for shared buffers and regions. The plant will never go away.
  if (plant != Plant::leak) eventually([] { return inspect().used_bytes == 0 && inspect().regions.empty(); });
  if (!accounts_are_zero() || !inspect().regions.empty() || !session.try_allocate(session_size, patience))
    throw std::runtime_error("memory leaked");
}

}  // namespace torture
