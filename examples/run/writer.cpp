// run_writer FOLDER RUNS: writes the energies of each run to a file, in the order of the events.
#include <filesystem>
#include <fstream>

#include <shmbroker/ordered_merge.hpp>

#include "data.hpp"

int main(int argc, char** argv) {
  using namespace shmbroker;
  return run::guarded("run_writer", [&](Session& session) {
    if (argc != 3) throw std::runtime_error("usage: run_writer FOLDER RUNS");
    const std::filesystem::path folder = argv[1];
    Consumer<run::Energy> in(session, "energies", {.marks = true});
    while (in.receiver().last_mark() < std::stoull(argv[2])) {
      std::ofstream file(folder / "open.txt");
      file.exceptions(std::ios::failbit | std::ios::badbit);
      OrderedMerge<run::Energy> merge(
          run::events_per_run,
          [&](std::uint64_t event, run::Energy result) {
            file << result.run << ' ' << event << ' ' << result.energy << '\n';
          },
          [](std::uint64_t first, std::uint64_t count) {
            std::cout << "writer: " << count << " missing from " << first << '\n';
          });
      // Workers come and go, so the end of their stream means nothing here.
      for (auto result = in.receive(); result.status() != Status::mark; result = in.receive()) {
        if (result) merge.push((*result)->event, **result);
      }
      merge.flush(run::events_per_run);
      file.close();
      const std::string number = std::to_string(in.receiver().last_mark());
      std::filesystem::rename(folder / "open.txt", folder / ("run-" + number + ".txt"));
      std::cout << "writer: run " << number << " has " << run::events_per_run - merge.missing() << " events; "
                << merge.dropped() << " came twice" << std::endl;
    }
  });
}
