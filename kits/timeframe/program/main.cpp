// shmtimeframe's command line. Exit status: 0 done, 1 failed, 2 wrong usage.
#include <sys/resource.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include <shmbroker/text.hpp>

#include "roles.hpp"

namespace shmtimeframe {
namespace {

/// Each peer takes several descriptors.
void raise_file_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

/// Open MPI knows this machine by its name alone.
std::string for_launcher(const std::string& host) {
  std::array<char, 256> name{};
  const bool is_loopback = host == "localhost" || host == "::1" || host.starts_with("127.");
  return is_loopback && ::gethostname(name.data(), name.size() - 1) == 0 ? name.data() : host;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Runs one process of a time frame building topology.", "shmtimeframe");
  app.footer("Under mpirun or srun, the rank gives the role: the sampler, then senders, then builders.");
  app.set_version_flag("--version", "shmtimeframe " + std::string(version()));
  std::string path;
  std::string role;
  std::size_t index = 0;
  bool lists_hosts = false;
  Arguments arguments;
  app.add_option("TOPOLOGY", path, "The topology file")->required();
  CLI::Option* role_option = app.add_option("--role", role, "In place of a launcher's rank")
                                 ->check(CLI::IsMember({"sampler", "sender", "builder"}));
  app.add_option("--index", index, "Which sender or builder, from 0")
      ->check(CLI::Range(0, 1 << 30).description(""))
      ->needs(role_option);
  app.add_flag("--check", arguments.check, "A builder also consumes frames, and checks every byte");
  app.add_flag("--json", arguments.json, "Report as one line of JSON");
  app.add_flag("--hosts", lists_hosts, "Print the host of each rank, for the launcher")
      ->excludes(role_option);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const Topology topology = Topology::load(path);
  if (lists_hosts) {
    for (std::size_t rank = 0; rank < topology.ranks(); ++rank)
      std::cout << for_launcher(topology.host_of(topology.place_of(rank))) << '\n';
    return std::cout.flush() ? 0 : 1;
  }
  const std::optional<Place> place =
      role.empty()
          ? topology.launched_place()
          : Place{role == "sampler" ? Role::sampler : (role == "sender" ? Role::sender : Role::builder),
                  index};
  if (!place) {
    std::cerr << "shmtimeframe: it has no rank; start " << topology.ranks()
              << " of it with mpirun or srun, or give --role and --index\n";
    return 2;
  }
  raise_file_limit();
  return play(topology, *place, arguments);
}

}  // namespace
}  // namespace shmtimeframe

int main(int argc, char** argv) try {
  return shmtimeframe::dispatch(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "shmtimeframe: " + std::string(error.what()) + "\n";
  return 1;
}
