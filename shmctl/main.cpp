// shmctl's command line. Exit status: 0 done, 1 failed, 2 wrong usage.
#include <CLI/CLI.hpp>
#include <iostream>

#include "message_commands.hpp"
#include "monitor/command_line.hpp"
#include "transfer.hpp"

namespace shmctl {
namespace {

void add_memory_options(CLI::App& command, shmbroker::SessionOptions& options) {
  using shmbroker::HugePages;
  command.add_flag_callback(
      "--prefault", [&options] { options.prefault = true; }, "Commit all its pages now, and keep them");
  command.add_flag_callback(
      "--lock", [&options] { options.lock = true; }, "Have its users keep it out of swap");
  const auto set_huge_pages = [&options](const std::string& kind) {
    if (kind != "any" && kind != "pool" && kind != "transparent")
      throw CLI::ValidationError("--huge-pages", shmbroker::quote(kind) + " is not any, pool or transparent");
    options.huge_pages =
        kind == "any" ? HugePages::any : (kind == "pool" ? HugePages::pool : HugePages::transparent);
  };
  command.add_flag("--huge-pages{any}")
      ->description("Use pages of 2 MiB; =pool or =transparent insists on one kind")
      ->each(set_huge_pages);
  command
      .add_option_function<std::vector<std::uint32_t>>(
          "--numa", [&options](const auto& nodes) { options.numa_nodes = nodes; },
          "One segment on each of these NUMA nodes, with commas between")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NODES");
}

int dispatch(int argc, char** argv) {
  CLI::App app("Moves files through shared memory, and looks after shmbroker's sessions.", "shmctl");
  app.footer(
      "The daemon is at $SHMBROKER_SOCKET, else /run/shmbroker/control.\nA SIZE reads like 4096, 4M or "
      "1.5GiB; every unit is a power of 1024.");
  app.set_version_flag("--version", "shmctl " + std::string(shmbroker::version()));
  app.require_subcommand(0, 1);
  int status = 0;

  RunArguments running;
  CLI::App& run_command = *app.add_subcommand("run", "Run a command with a private daemon that ends with it");
  run_command.add_option("--config", running.config, "The daemon's configuration")->type_name("FILE");
  run_command.add_flag("--fairmq", running.serves_fairmq, "Serve the shmem transport of its FairMQ devices");
  run_command.footer(
      "Usage: shmctl run [--config FILE] [--fairmq] -- COMMAND...\nThe exit status is the command's.");
  // The command's words stay as they are: CLI11 would split one that looks like a list.
  std::vector<std::string> words(argv + 1, argv + argc);
  if (!words.empty() && words.front() == "run") {
    auto start = words.begin() + 1;
    while (start != words.end() && *start != "--" && (start->starts_with('-') || start[-1] == "--config"))
      ++start;
    running.command.assign(start != words.end() && *start == "--" ? start + 1 : start, words.end());
    words.erase(start, words.end());
  }
  run_command.callback([&] {
    if (running.command.empty())
      throw CLI::ValidationError("run", "there is no command; write: shmctl run -- COMMAND...");
    status = run(running);
  });

  MessageArguments messages;
  add_message_commands(app, messages, status);

  SessionArguments target;
  CLI::App& list_command = *app.add_subcommand("list", "List the sessions");
  list_command.add_flag("--json", target.json, "Print JSON");
  list_command.callback([&] { status = list(target); });

  CLI::App& show_command = *app.add_subcommand("show", "Show who holds what in a session, and who waits");
  show_command.add_option("SESSION", target.session, "The session")->required();
  show_command.add_flag("--json", target.json, "Print JSON");
  add_owner(show_command, target.options);
  show_command.callback([&] { status = show(target); });

  CLI::App& create_command = *app.add_subcommand("create", "Create a session that lasts until it is purged");
  create_command.add_option("SESSION", target.session, "Its name")->required();
  add_size(create_command, "--size", target.options.size, "Its size. Default: your quota");
  create_command
      .add_option_function<std::vector<std::string>>(
          "--users", [&](const auto& users) { target.options.users = users; },
          "Other users who may join, with commas between")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("USERS");
  create_command.add_option("--group", target.options.group, "A group whose members may join")
      ->type_name("GROUP");
  add_memory_options(create_command, target.options);
  create_command
      .add_option("--region", target.region,
                  "Create this region in it; --size and the memory options are then the region's")
      ->type_name("NAME")
      ->needs("--size");
  create_command.callback([&] { status = create(target); });

  CLI::App& purge_command = *app.add_subcommand("purge", "Remove a session and all that is queued in it");
  CLI::Option* named = purge_command.add_option("SESSION", target.session, "The session");
  CLI::Option* force =
      purge_command.add_flag("--force", target.force, "Also if it has clients, whose calls then fail");
  purge_command.add_flag("--stale", target.stale, "Every session with no client that you may purge")
      ->excludes(named)
      ->excludes(force);
  purge_command
      .add_option("--region", target.region, "Only this region of it, once its last message is gone")
      ->type_name("NAME")
      ->needs(named)
      ->excludes(force);
  purge_command
      .add_option("--retained", target.retained, "Only the messages that this channel of it retains")
      ->type_name("CHANNEL")
      ->needs(named)
      ->excludes(force)
      ->excludes("--region");
  purge_command.add_flag("--dry-run", target.dry_run, "List what would be removed");
  add_owner(purge_command, target.options);
  purge_command.callback([&] {
    if (!target.stale && named->count() == 0)
      throw CLI::ValidationError("purge", "name a SESSION, or give --stale");
    status = purge(target);
  });

  add_monitor_commands(app, status);

  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return 2;
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output; is the disk full?");
  return status;
}

}  // namespace
}  // namespace shmctl

int main(int argc, char** argv) try {
  return shmctl::dispatch(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "shmctl: " << error.what() << '\n';
  shmctl::obey_signal();
  return 1;
}
