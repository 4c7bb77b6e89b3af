#pragma once

namespace CLI {
class App;
}

namespace shmctl {

/// Adds top, graph, metrics and doctor. The one that runs sets `status`.
void add_monitor_commands(CLI::App& app, int& status);

}  // namespace shmctl
