// shmctl top in a real terminal, which tmux provides.
#include <csignal>

#include "helpers.hpp"

using namespace testing;

namespace {

/// A tmux server of its own, with a shell in one window.
class Screen {
 public:
  Screen(int columns, int rows) {
    REQUIRE(eventually([&] { return std::filesystem::exists(folder_ / "tmux"); }));
    tmux({"set", "-g", "status", "off", ";", "new-session", "-d", "-x", std::to_string(columns), "-y",
          std::to_string(rows), "env", "PS1=ready>", "ENV=", "sh", "-i"});
    REQUIRE(shows("ready>"));
  }

  std::string tmux(const Words& words) const {
    Words command{"tmux", "-u", "-S", folder_ / "tmux"};
    command.insert(command.end(), words.begin(), words.end());
    const Outcome outcome = run(command);
    INFO(outcome.errors);
    REQUIRE(outcome.status == 0);
    return outcome.output;
  }

  void type(const std::string& line) const { tmux({"send-keys", line, "Enter"}); }
  void press(const std::string& key) const { tmux({"send-keys", key}); }
  [[nodiscard]] std::string text() const { return tmux({"capture-pane", "-p"}); }
  [[nodiscard]] bool shows(const std::string& part) const {
    if (eventually([&] { return has(text(), part); })) return true;
    WARN(text());
    return false;
  }
  /// The cursor shows, on the shell's own screen, and what is typed is echoed.
  [[nodiscard]] bool is_restored() const {
    if (!eventually([&] { return tmux({"display", "-p", "#{alternate_on}#{cursor_flag}"}) == "01\n"; }))
      return false;
    type("clear; stty -a | grep -o ' icanon\\| echo ' | tr -d ' \\n'");
    return shows("icanonecho");
  }

 private:
  TempFolder folder_;
  Process server_{{"tmux", "-u", "-D", "-f", "/dev/null", "-S", folder_ / "tmux"}, {"LC_ALL=C.UTF-8"}};
};

const std::string top = "'" + program("shmctl") + "' top --interval 0.05";

}  // namespace

TEST_CASE("top fits a terminal of any size, and scrolls") {
  SKIP_UNLESS(is_installed("tmux"), "tmux is not installed");
  const Daemon daemon;
  Pipeline pipeline;
  pipeline.forward(2);
  pipeline.sink.tell("take count=2");  // or it would be the one that stalls
  const Session wordy = Session::open("s", {.client_name = "日本語の名前-" + std::string(150, 'x')});
  const Screen screen(140, 30);
  screen.type(top);
  REQUIRE(screen.shows("CAPACITY"));
  CHECK(screen.shows("! stage"));
  CHECK(screen.shows("WAITS FOR"));
  CHECK(screen.shows("xx~  "));

  screen.tmux({"resize-window", "-x", "40", "-y", "10"});
  REQUIRE(screen.shows("1-9 of "));
  CHECK(screen.shows("bottleneck: \"stage\""));
  CHECK(!has(screen.text(), "CAPACITY"));
  screen.press("End");
  CHECK(screen.shows("日本語の名前-"));
  CHECK(screen.shows("OUT/S"));
  screen.press("Home");
  CHECK(screen.shows("1-9 of "));
  screen.press("Down");
  CHECK(screen.shows("2-10 of "));

  screen.tmux({"resize-window", "-x", "2", "-y", "1"});
  screen.tmux({"resize-window", "-x", "80", "-y", "24"});
  pipeline.forward(8);
  CHECK(screen.shows("! sink"));
}

TEST_CASE("top gives the terminal back however it ends") {
  SKIP_UNLESS(is_installed("tmux"), "tmux is not installed");
  const Daemon daemon;
  const Screen screen(80, 24);
  screen.type(top);
  REQUIRE(screen.shows("0 sessions"));
  const std::string key = GENERATE("q", "C-c", "C-z");
  screen.press(key);
  CHECK(screen.is_restored());
  if (key != "C-z") return;
  screen.type("fg");
  REQUIRE(screen.shows("0 sessions"));
  screen.press("Space");
  CHECK(screen.shows("PAUSED"));
  screen.press("q");
  CHECK(screen.is_restored());
}

TEST_CASE("top's sampling thread outlasts a daemon that restarts, hangs or ends") {
  SKIP_UNLESS(is_installed("tmux"), "tmux is not installed");
  std::optional<Daemon> daemon(std::in_place, DaemonSetup{.restarts = true});
  const Screen screen(100, 24);
  screen.type(top + "; echo status $?");
  REQUIRE(screen.shows("0 sessions"));
  daemon->restart(SIGKILL);
  Node::connect().create("later");
  CHECK(screen.shows("session later"));
  if (GENERATE(true, false)) {
    ::kill(daemon->pid(), SIGSTOP);
    CHECK(screen.shows("WAITING FOR THE DAEMON"));
  } else {
    daemon.reset();
    CHECK(screen.shows("no daemon answers"));
  }
  screen.press("q");
  CHECK(screen.shows("status 0"));
}
