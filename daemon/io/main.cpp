// shmbrokerd's command line.
#include <CLI/CLI.hpp>
#include <iostream>

#include "io/daemon.hpp"
#include "proto/messages.hpp"

int main(int argc, char** argv) try {
  namespace sb = shmbroker;
  CLI::App app("The shmbroker daemon: it owns a node's shared memory, and cleans up after its clients.",
               "shmbrokerd");
  std::string socket = sb::proto::default_socket_path();
  std::optional<std::string> config;
  sb::io::DaemonOptions options;
  app.add_option("--socket", socket,
                 "Where to listen. Default: $SHMBROKER_SOCKET, else /run/shmbroker/control")
      ->type_name("PATH")
      ->check([](const std::string& path) { return path.empty() ? "the path is empty" : ""; });
  app.add_option("--config", config, "A JSON file with the budget and limits. Default: none")
      ->type_name("FILE");
  app.add_flag("--check-config", options.check_config,
               "Print the configuration in effect, or what is wrong with it, and exit");
  app.add_option("--supervisor-fd", options.supervisor_fd)->group("");  // for shmctl run
  app.set_version_flag("--version", "shmbrokerd " + std::string(sb::proto::release_name));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  options.socket = socket;
  if (config) options.config = *config;
  sb::io::run_daemon(options);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "shmbrokerd: " << error.what() << '\n';
  return 1;
}
