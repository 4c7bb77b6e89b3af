// run_readout CARD RUNS: a simulated card writes fragments into a region, and each run ends with a mark.
#include <thread>

#include <shmbroker/block_allocator.hpp>

#include "data.hpp"

int main(int argc, char** argv) {
  using namespace shmbroker;
  return run::guarded("run_readout", [&](Session& session) {
    if (argc != 3) throw std::runtime_error("usage: run_readout CARD RUNS");
    const std::string card = argv[1];
    BlockAllocator blocks(session, 4 << 20, {.name = "card " + card});
    Sender out = session.sender("fragments", {.senders = run::cards});
    for (std::uint64_t number = out.last_mark() + 1; number <= std::stoull(argv[2]); out.mark(number++)) {
      for (std::uint64_t event = 0; event < run::events_per_run; ++event) {
        const run::Fragment fragment{number, event, event % 100 + std::stoull(card)};
        out.send(run::filled(blocks.allocate(1024 + event % 7 * 1024), fragment));
        if (event % 4 == 0)
          std::this_thread::sleep_for(std::chrono::milliseconds(1));  // the pace of the trigger
      }
    }
  });
}
