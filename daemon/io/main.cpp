// shmbrokerd's command line.
#include <CLI/CLI.hpp>
#include <iostream>

#include "io/daemon.hpp"
#include "io/reloader.hpp"
#include "proto/messages.hpp"

int main(int argc, char** argv) try {
  namespace sb = shmbroker;
  CLI::App app("The shmbroker daemon: it owns a node's shared memory, and cleans up after its clients.",
               "shmbrokerd");
  std::string socket = sb::proto::default_socket_path();
  std::optional<std::string> config;
  bool check_config = false;
  std::optional<pid_t> running;
  sb::io::DaemonOptions options;
  app.add_option("--socket", socket,
                 "Where to listen. Default: $SHMBROKER_SOCKET, else /run/shmbroker/control")
      ->type_name("PATH")
      ->check([](const std::string& path) { return path.empty() ? "the path is empty" : ""; });
  CLI::Option* file =
      app.add_option("--config", config,
                     "A JSON file with the budget and limits, read again at SIGHUP. Default: none")
          ->type_name("FILE");
  app.add_flag("--config-optional", options.config.optional,
               "Use the defaults while that file does not exist")
      ->needs(file);
  app.add_flag("--check-config", check_config,
               "Print the configuration in effect, or what is wrong with it, and exit");
  app.add_option("--supervisor-fd", options.supervisor_fd)->group("");         // for shmctl run
  app.add_flag("--stay-while-used", options.stays_while_used)->group("");      // for the Python package
  app.add_option("--reload", running)->check(CLI::PositiveNumber)->group("");  // for ExecReload=
  app.set_version_flag("--version", "shmbrokerd " + std::string(sb::proto::release_name));
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  options.socket = socket;
  if (config) options.config.path = *config;
  if (running) {
    sb::io::ask_to_reload(*running);
  } else if (check_config) {
    std::cout << sb::core::to_text(sb::io::load_config(options.config, sb::io::claim_machine())) << '\n';
  } else {
    return sb::io::run_daemon(options);
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "shmbrokerd: " << error.what() << '\n';
  return 1;
}
