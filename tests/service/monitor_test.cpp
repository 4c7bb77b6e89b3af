// shmctl top as plain text, graph and metrics.
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "helpers.hpp"

using namespace testing;

namespace {

std::string look() {
  const Outcome top = run(shmctl({"top", "--interval", "0.01"}));
  CHECK(top.status == 0);
  return top.output;
}

/// The names in the rows that `top` marks.
Words marked() {
  Words names;
  for (const std::string& line : lines_of(look())) {
    if (line.starts_with("! ")) names.push_back(line.substr(2, line.find(' ', 2) - 2));
  }
  return names;
}

}  // namespace

TEST_CASE("top marks the stage that holds the pipeline back, and not those that wait for it") {
  const Daemon daemon;
  Pipeline pipeline;
  pipeline.forward(2);
  CHECK(marked() == Words{"stage"});
  CHECK_HAS(look(), "bottleneck: \"stage\" (pid " + std::to_string(pipeline.stage.pid()) +
                        "): its queue on \"raw\" is full");

  pipeline.forward(6);
  CHECK(marked() == Words{"sink"});
  pipeline.sink.tell("leave");
  CHECK(marked() == Words{"cooked"});
  CHECK_HAS(look(), "\"cooked\" has no receiver");
}

TEST_CASE("top marks nobody in a pipeline that keeps up") {
  const Daemon daemon;
  Actor sink({"open", "receiver"});
  const Actor source({"open", "sender", "send count=20"});
  CHECK(marked().empty());
  sink.start("expect count=21");
  REQUIRE(comes_to_wait(WaitReason::message));
  CHECK(marked().empty());
  CHECK(!has(look(), "bottleneck"));
}

TEST_CASE("top marks who has the memory that another waits for") {
  const Daemon daemon;
  Actor slow({"open name=slow size=1M", "receiver"});
  Actor source({"open name=source", "sender"});
  source.start("send count=100 size=200k");
  REQUIRE(eventually([] { return inspect().channels.at(0).queued >= 4; }));
  REQUIRE(comes_to_wait(WaitReason::memory));
  CHECK(marked() == Words{"slow"});
  CHECK_HAS(look(), "is queued on \"c\"");
  if (GENERATE(true, false)) {
    slow.tell("take count=4");
    CHECK_HAS(look(), "memory is short, and it holds 800 KiB");
  } else {
    slow.start("allocate size=500k");
    REQUIRE(eventually([] { return inspect().waiters.size() == 2; }));
  }
  CHECK(marked() == Words{"slow"});
}

TEST_CASE("top's rates add up to what was moved") {
  const Daemon daemon;
  Session session = Session::open("s");
  Sender out = session.sender("c");
  Receiver in = session.receiver("c");
  Process top(shmctl({"top", "s", "--interval", "0.5", "--count", "1000"}));
  const auto next_rate = [&] {
    std::string line = top.read_line();
    while (!line.starts_with("  c ")) line = top.read_line();
    std::string name;
    double number = 0;
    std::istringstream(line) >> name >> number >> number >> number;
    return number;
  };
  CHECK(next_rate() == 0);
  // It is stopped across the traffic, so that one interval has all of it.
  const auto start = os::Clock::now();
  top.stop();
  send_numbers(out, 0, 100);
  CHECK(receive_numbers(in, 100).size() == 100);
  top.signal(SIGCONT);
  double rate = 0;
  for (int look = 0; look < 100 && rate == 0; ++look) rate = next_rate();
  const double longest = std::chrono::duration<double>(os::Clock::now() - start).count() + 5;
  CHECK(rate <= 100 / 0.5);
  CHECK(rate >= 100 / longest);
  CHECK(next_rate() == 0);
}

TEST_CASE("graph gives the topology, and Graphviz draws each name as it is") {
  SKIP_UNLESS(is_installed("dot"), "Graphviz is not installed");
  const Daemon daemon;
  Pipeline pipeline;
  pipeline.forward(2);
  Session session = Session::open("s", {.client_name = awkward_name});
  const Sender odd = session.sender(std::string(awkward_name) + "\\");
  const Outcome graph = run(shmctl({"graph", "s", "--interval", "0.01"}));
  REQUIRE(graph.status == 0);
  const Outcome dot = run({"dot", "-Tjson"}, graph.output);
  INFO(graph.output + dot.errors);
  REQUIRE(dot.status == 0);

  const auto drawn = [](const nlohmann::json& object) {
    Words lines;
    for (const auto& step : object.at("_ldraw_")) {
      if (step.contains("text")) lines.push_back(step.at("text"));
    }
    return lines;
  };
  const auto drawing = nlohmann::json::parse(dot.output);
  std::map<std::string, Words> nodes;
  for (const auto& node : drawing.at("objects")) nodes[drawn(node).front()] = drawn(node);
  std::map<std::string, Words> edges;
  for (const auto& edge : drawing.at("edges")) {
    const auto end = [&](const char* key) {
      return drawn(drawing.at("objects").at(edge.at(key).get<std::size_t>())).front();
    };
    edges[end("tail") + " > " + end("head")] = drawn(edge);
  }
  CHECK(edges.size() == 5);
  CHECK(edges["source > raw"] == Words{"0 msg/s", "0 B/s"});
  CHECK(edges["raw > stage"] == Words{"0 msg/s", "0 B/s", "8 queued"});
  CHECK(edges.contains("stage > cooked"));
  CHECK(edges["cooked > sink"].at(2) == "2 queued");
  CHECK(edges.contains(std::string(awkward_name) + " > " + awkward_name + "\\"));
  CHECK(nodes["raw"].at(1) == "8 queued, 8 KiB");
  CHECK(nodes["stage"].back() == "bottleneck");
  CHECK(nodes["sink"].back() != "bottleneck");
}

TEST_CASE("metrics have the session's figures, and count on after a restart") {
  Daemon daemon({.config = R"({"budget": "1GiB"})", .restarts = true});
  Pipeline pipeline;
  pipeline.forward(3);
  pipeline.sink.tell("take count=2");
  const Actor twin({"open name=sink", "allocate size=100"});
  daemon.restart(SIGKILL);
  const Outcome metrics = run(shmctl({"metrics"}));
  CHECK(metrics.status == 0);
  const std::string of_session = R"(session="s",uid=")" + std::to_string(::geteuid()) + "\"";
  for (const std::string& line : Words{
           "up 1",
           "keeps_state 1",
           "node_limit_bytes 1073741824",
           "session_clients{" + of_session + "} 4",
           "channel_sent_messages_total{channel=\"raw\"," + of_session + "} 11",
           "channel_received_bytes_total{channel=\"raw\"," + of_session + "} 3072",
           "channel_queued_messages{channel=\"cooked\"," + of_session + "} 1",
           "client_instances{client=\"sink\"," + of_session + "} 2",
           "client_held_bytes{client=\"sink\"," + of_session + "} 2148",
           "client_bottlenecks{client=\"stage\"," + of_session + "} 1",
           "client_waiting_calls{client=\"source\"," + of_session + ",for=\"room\"} 1",
       }) {
    CHECK_HAS(metrics.output, "\nshmbroker_" + line + "\n");
  }
}

TEST_CASE("metrics pass promtool whatever the names are") {
  SKIP_UNLESS(is_installed("promtool"), "promtool is not installed");
  const Daemon daemon;
  Pipeline pipeline;
  pipeline.forward(1);
  Session session = Session::open(awkward_name, {.client_name = awkward_name});
  const Sender out = session.sender("\\");
  const std::string text = run(shmctl({"metrics"})).output;
  CHECK_HAS(text, R"(senders{channel="\\",session="a\"b\\n \\N &amp; <i>{x=\"1\"},$(y) 日本",uid=)");
  const Outcome check = run({"promtool", "check", "metrics"}, text);
  INFO(check.output + check.errors);
  CHECK((check.output + check.errors).empty());
  CHECK(check.status == 0);
}

TEST_CASE("a metrics file says so when the daemon is gone") {
  const TempFolder folder;
  {
    const Daemon daemon;
    CHECK(run(shmctl({"metrics", "--output", folder / "node.prom"})).status == 0);
    CHECK_HAS(read_file(folder / "node.prom"), "\nshmbroker_up 1\n");
  }
  const Outcome after = run(shmctl({"metrics", "--output", folder / "node.prom"}));
  CHECK(after.status == 1);
  CHECK_HAS(after.errors, "no daemon answers");
  CHECK(lines_with(read_file(folder / "node.prom"), "shmbroker_").back() == "shmbroker_up 0");
  CHECK(!has(read_file(folder / "node.prom"), "node_limit"));
}

TEST_CASE("a program named with escape codes stays text in every view and in the log") {
  const Daemon daemon;
  const std::string name = "x\33[2J\n\"y";
  std::filesystem::create_symlink(program("actor"), daemon.folder / name);
  Process client({daemon.folder / name});
  client.write("open\nsender\nallocate\n");
  for (int reply = 0; reply < 3; ++reply) REQUIRE(client.read_line() == "ok");
  const Session keeps_it_open = Session::open("s");
  for (const Words& command : {Words{"top", "--interval", "0.01"}, Words{"graph", "s", "--interval", "0.01"},
                               Words{"metrics"}, Words{"show", "s"}, Words{"show", "s", "--json"}}) {
    const std::string output = run(shmctl(command)).output;
    CHECK_HAS(output, "x?[2J?");
    CHECK(!has(output, "\33"));
  }
  client.kill();
  CHECK_HAS(daemon.log_line("died"), R"(client "x?[2J?\"y")");
}

TEST_CASE("watching asks nothing of a stream, which may even be stopped") {
  const Daemon daemon;
  Session session = Session::open("s");
  Sender out = session.sender("c", {.link = Link::ring});
  Receiver in = session.receiver("c");
  const auto pass = [&] {
    send_numbers(out, 0, 1);
    CHECK(receive_numbers(in, 1) == numbers(0, 1));
  };
  pass();
  const Actor frozen({"open", "sender channel=d", "send"});
  frozen.stop();
  const std::uint64_t requests = session.counter(Counter::daemon_requests);
  for (const Words& command : {Words{"top", "--interval", "0.01"}, Words{"metrics"}, Words{"doctor"}}) {
    CHECK(run(shmctl(command)).status == 0);
    pass();
  }
  CHECK(session.counter(Counter::daemon_requests) == requests);
  CHECK(inspect().client_count == 2);
}

TEST_CASE("the watching commands refuse wrong usage and unknown sessions") {
  const Daemon daemon;
  for (const Words& wrong :
       {Words{"graph"}, Words{"top", "--interval", "0"}, Words{"top", "--interval", "nan"},
        Words{"top", "--count", "0"}, Words{"top", "--owner", "root"}}) {
    CHECK(run(shmctl(wrong)).status == 2);
  }
  for (const char* command : {"top", "graph"}) {
    const Outcome outcome = run(shmctl({command, "absent"}));
    CHECK(outcome.status == 1);
    CHECK_HAS(outcome.errors, "there is no such session");
    CHECK(outcome.output.empty());
  }
}
