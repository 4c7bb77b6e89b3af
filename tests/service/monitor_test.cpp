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
  pipeline.sink.tell("take count=2");  // or it would be the one that stalls
  CHECK(marked() == Words{"stage"});
  CHECK_HAS(look(), "bottleneck: \"stage\" (pid " + std::to_string(pipeline.stage.pid()) +
                        "): its queue on \"raw\" is full");

  pipeline.forward(8);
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
  REQUIRE(eventually([] { return inspect().channels.at(0).queued_messages >= 4; }));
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
  const Region named = session.create_region(mib, nullptr, {.name = awkward_name});
  const Region unnamed = session.create_region(mib, nullptr);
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

TEST_CASE("a region has its own figures in top, graph and metrics, apart from the session's size") {
  const Daemon daemon;
  Session session = Session::open("s", {.size = mib, .client_name = "readout"});
  Region region = session.create_region(8 * mib, nullptr, {.name = "card"});
  const Message block = region.message(0, 4 * mib, 0);
  const Message plain = session.allocate(256 * kib);
  REQUIRE(inspect().used_bytes == 4 * mib + 256 * kib);

  const std::string top = look();
  CHECK_HAS(top, "] 256 KiB used of 1 MiB");
  CHECK_HAS(top, "  card    [||||    ]  4 MiB  8 MiB       1  readout");
  const std::string graph = run(shmctl({"graph", "s", "--interval", "0.01"})).output;
  CHECK_HAS(graph, "): 256 KiB used of 1 MiB");
  CHECK_HAS(graph, R"(region0 [label="card\nregion: 4 MiB used of 8 MiB")");
  CHECK_HAS(graph, "region0 -> client" + std::to_string(inspect().clients.at(0).id) + " ");
  const std::string metrics = run(shmctl({"metrics"})).output;
  const std::string of_session = R"(,session="s",uid=")" + std::to_string(::geteuid()) + "\"} ";
  CHECK_HAS(metrics, "region_size_bytes{region=\"card\"" + of_session + "8388608\n");
  CHECK_HAS(metrics, "region_used_bytes{region=\"card\"" + of_session + "4194304\n");
  CHECK_HAS(metrics, "segment_size_bytes{segment=\"0\"" + of_session + "1048576\n");
  CHECK_HAS(metrics, "segment_used_bytes{segment=\"0\"" + of_session + "262144\n");
}

TEST_CASE("top marks who has the blocks that a creator waits for") {
  const Daemon daemon;
  Actor slow({"open name=slow", "receiver"});
  const Actor unrelated(
      {"open name=other", "receiver channel=d", "sender channel=d", "send count=2 size=4k"});
  Actor card({"open name=card", "sender", "region size=4k", "block count=64", "pass"});
  CHECK(marked().empty());
  card.start("poll");
  REQUIRE(comes_to_wait(WaitReason::blocks));
  CHECK(marked() == Words{"slow"});
  CHECK_HAS(look(), "short of blocks, and 4 KiB is queued on \"c\"");
  slow.tell("take count=64");
  CHECK(marked() == Words{"slow"});
  CHECK_HAS(look(), "short of blocks, and it holds 4 KiB");
  slow.tell("release");
  CHECK(card.read_line() == "ok");
  CHECK(marked().empty());
}

TEST_CASE("top marks the worker that requests are queued for") {
  const Daemon daemon;
  Actor worker({"open name=worker", "receiver pattern=request"});
  Actor asker({"open name=asker", "sender pattern=request"});
  asker.start("request");
  REQUIRE(comes_to_wait(WaitReason::reply));
  CHECK(marked() == Words{"worker"});
  CHECK_HAS(look(), "requests wait for it on \"c\"");
  worker.tell("serve");
  CHECK(asker.read_line() == "ok");
  CHECK(marked().empty());
}

TEST_CASE("a broadcast is as full as its fullest lossless receiver, whoever else listens") {
  const Daemon daemon;
  Actor slow({"open name=slow", "receiver pattern=broadcast capacity=8"});
  Actor quick({"open name=quick", "receiver pattern=broadcast"});
  const Actor lossy({"open name=lossy", "receiver pattern=broadcast backlog=8"});
  const Actor source({"open name=source", "sender pattern=broadcast", "send count=7"});
  quick.tell("expect count=7");
  CHECK(marked() == Words{"slow"});
  CHECK_HAS(look(), "[||||||| ]");

  const std::string graph = run(shmctl({"graph", "s", "--interval", "0.01"})).output;
  CHECK_HAS(graph, "broadcast, capacity 8 per link");
  const Words dashed = lines_with(graph, "style=dashed");
  REQUIRE(dashed.size() == 1);
  const std::vector<ClientInfo> clients = inspect().clients;
  CHECK_HAS(dashed.front(),
            "-> client" + std::to_string(std::ranges::find(clients, "lossy", &ClientInfo::name)->id) + " ");

  slow.tell("expect count=7");
  CHECK(marked().empty());
  CHECK_HAS(lines_with(look(), "  c  ").at(0), "[        ]");
}

TEST_CASE("graph leaves out the characters that XML forbids") {
  const Daemon daemon;
  const std::string name = "a\uFFFE\uFFFFz";
  Session session = Session::open(name, {.client_name = name});
  const Sender out = session.sender(name);
  const std::string graph = run(shmctl({"graph", name, "--interval", "0.01"})).output;
  CHECK(lines_with(graph, "a\uFFFD\uFFFDz").size() == 3);
  CHECK(!has(graph, "\uFFFE"));
  CHECK(!has(graph, "\uFFFF"));
}
