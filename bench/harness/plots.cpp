#include "harness/plots.hpp"

#include <sys/wait.h>

#include <fstream>
#include <sstream>

#include "harness/report.hpp"
#include "harness/sides.hpp"

namespace bench {
namespace {

std::string terminal(std::size_t height) {
  return "set terminal svg size 860," + std::to_string(height) +
         " dynamic noenhanced background 'white' font 'sans,12'\nset border 3\nset tics nomirror\n";
}

}  // namespace

std::string plot_bars(const Suite& suite) {
  std::ostringstream script;
  script << "$data << END\n";
  std::size_t rows = 0;
  for (const Case& measured : suite.cases) {
    if (measured.samples.empty()) continue;
    script << '"' << measured.name << "\" " << rows++;
    for (const Placement placement : {Placement::near, Placement::far}) {
      const auto spread = spread_of(measured, suite.figures.front(), placement);
      if (spread) script << ' ' << spread->median << ' ' << spread->least << ' ' << spread->most;
      if (!spread) script << " NaN NaN NaN";
    }
    script << '\n';
  }
  script << "END\n"
         << terminal(110 + 26 * rows) << "set logscale x\nset grid\nset key above right\nset bars 0\n"
         << "set yrange [" << rows << ":-1]\nset xlabel '" << suite.figures.front()
         << ": median, least and most'\n"
         << "plot $data using 3:($2-0.15):4:5 with xerrorbars pt 7 ps 0.7 lc '#0072b2' title 'near cores', "
            "'' using 6:($2+0.15):7:8 with xerrorbars pt 5 ps 0.7 lc '#d55e00' title 'far cores', "
            "'' using (NaN):2:ytic(1) notitle\n";
  return script.str();
}

std::string plot_against_size(const Suite& suite) {
  std::map<std::string, std::string> lines;
  for (const Case& measured : suite.cases) {
    for (const Placement placement : {Placement::near, Placement::far}) {
      if (const auto spread = spread_of(measured, suite.figures.front(), placement)) {
        lines[measured.name.substr(0, measured.name.rfind(',')) + ", " + name_of(placement)] +=
            std::to_string(measured.setup.size) + ' ' + std::to_string(spread->median) + '\n';
      }
    }
  }
  std::string script =
      terminal(420) + "set logscale xy\nset grid\nset key outside\nset ylabel '" + suite.figures.front() +
      "'\nset xtics rotate by -30 ('64 B' 64, '4 KiB' 4096, '64 KiB' 65536, '1 MiB' 2**20, '16 MiB' 2**24, "
      "'100 MiB' 100*2**20)\nplot ";
  for (const auto& [name, points] : lines)
    script += "'-' with linespoints lw 2 dt " + std::to_string(name.ends_with("far") ? 2 : 1) + " title '" +
              name + "', ";
  script += '\n';
  for (const auto& [name, points] : lines) script += points + "e\n";
  return script;
}

std::string plot_histograms(const Suite& suite, const std::string& ending) {
  std::ostringstream panels;
  std::size_t count = 0;
  for (const Case& measured : suite.cases) {
    if (!measured.name.ends_with(ending) || measured.samples.empty()) continue;
    ++count;
    panels << "set title '" << measured.name << "'\nplot '-' using 0:1 with boxes lc '#0072b2' notitle\n";
    for (const int bound : histogram_bounds_ns)
      panels << measured.samples.front().figures.at(histogram_figure(bound)) << '\n';
    panels << "e\n";
  }
  const std::size_t rows = (count + 1) / 2;
  return terminal(190 * rows) +
         "set style fill solid\nset boxwidth 0.8\nset yrange [0:100]\nset ytics 50\nset format y '%g%%'\n"
         "set xrange [-1:15]\nset xtics ('200 ns' 1, '1.6 µs' 4, '13 µs' 7, '102 µs' 10, 'over 0.8 ms' 14)\n"
         "set multiplot layout " +
         std::to_string(rows) + ",2\n" + panels.str() + "unset multiplot\n";
}

bool write_plot(const std::filesystem::path& folder, const Suite& suite) {
  const std::filesystem::path script = folder / (suite.name + ".gnuplot");
  std::ofstream(script) << "set encoding utf8\nset output '" << suite.name << ".svg'\n" << suite.plot(suite);
  const pid_t pid = start_program({"env", "--chdir", folder, "gnuplot", script.filename()});
  int status = 1;
  return ::waitpid(pid, &status, 0) == pid && status == 0;
}

}  // namespace bench
