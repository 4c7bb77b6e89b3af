#include "monitor/command_line.hpp"

#include <CLI/CLI.hpp>
#include <cmath>
#include <memory>

#include "monitor/monitor.hpp"

namespace shmctl {
namespace {

struct Arguments {
  WatchArguments watch;
  std::string output = "-";
  bool json = false;
};

/// Returns the option SESSION.
CLI::Option* add_watch_options(CLI::App& command, WatchArguments& watch, const std::string& session_help,
                               const std::string& interval_help) {
  CLI::Option* session = command.add_option("SESSION", watch.session, session_help);
  const auto set_interval = [&watch](double seconds) {
    if (std::isnan(seconds) || seconds < 0.01 || seconds > 3600)
      throw CLI::ValidationError("--interval", "give 0.01 to 3600 seconds");
    watch.interval = Seconds(seconds);
  };
  command.add_option_function<double>("--interval", set_interval, interval_help + ". Default: 1")
      ->type_name("SECONDS");
  command.add_option("--owner", watch.owner, "Whose session it is. Default: yours")
      ->type_name("USER")
      ->needs(session);
  return session;
}

}  // namespace

void add_monitor_commands(CLI::App& app, int& status) {
  const auto given = std::make_shared<Arguments>();

  CLI::App& top_command =
      *app.add_subcommand("top", "Watch memory, rates and queues, and see the slowest stage");
  add_watch_options(top_command, given->watch, "Only this session", "The time between two looks");
  top_command
      .add_option("--count", given->watch.count,
                  "Print this many looks as plain text. Default: 1 unless on a terminal")
      ->type_name("N")
      ->check(CLI::Range(1, 1 << 30).description(""));
  top_command.footer("Keys: q quits, space pauses; arrows, j, k, PgUp, PgDn, Home and End scroll.");
  top_command.callback([given, &status] { status = top(given->watch); });

  CLI::App& graph_command = *app.add_subcommand("graph", "Print a session's topology as Graphviz DOT");
  add_watch_options(graph_command, given->watch, "The session", "For how long to measure the rates")
      ->required();
  graph_command.footer("Example: shmctl graph daq | dot -Tsvg > daq.svg");
  graph_command.callback([given, &status] { status = graph(given->watch); });

  CLI::App& metrics_command = *app.add_subcommand("metrics", "Print the node's metrics as Prometheus text");
  metrics_command
      .add_option("--output", given->output, "Replace this file in one step. Default: standard output")
      ->type_name("FILE");
  metrics_command.callback([given, &status] { status = metrics(given->output); });

  CLI::App& doctor_command =
      *app.add_subcommand("doctor", "Check the daemon and this node, and say what to change");
  doctor_command.add_flag("--json", given->json, "Print JSON");
  doctor_command.footer("The exit status is 1 if a check fails. A warning leaves it at 0.");
  doctor_command.callback([given, &status] { status = doctor(given->json); });
}

}  // namespace shmctl
