#include "runner/output/progress.hpp"

#include <spdlog/spdlog.h>

#include "runner/output/logs.hpp"
#include "runner/output/terminal.hpp"
#include "sync/runtime/error_group.hpp"

namespace penstock {
namespace {

using namespace std::chrono_literals;

std::string format_progress_line(const task_metrics& metrics, std::uint64_t rows, double rows_per_second) {
  const std::int64_t rows_remaining = metrics.rows_remaining;
  const std::string tables = fmt::format("{} of {} tables live, {}", metrics.tables_streaming.load(),
                                         metrics.tables.load(), format_quantity(rows, "row"));
  if (rows_per_second < 1) return tables + (rows_remaining > 0 ? "" : "; the others are indexing, merging or blocked");
  return fmt::format("{} at {} rows/s{}", tables, format_count(static_cast<std::uint64_t>(rows_per_second)),
                     rows_remaining > 0
                         ? ", about " +
                               format_duration(std::max(static_cast<double>(rows_remaining) / rows_per_second, 1.0)) +
                               " remaining"
                         : "");
}

void show_progress(const task_metrics& metrics, const std::stop_token& stop) {
  const bool is_interactive = logs_are_interactive() && spdlog::should_log(spdlog::level::info);
  const std::chrono::milliseconds interval = is_interactive ? 250ms : 5s;
  const std::size_t window_size = is_interactive ? 20 : 2;
  std::deque<std::uint64_t> row_counts{0};
  std::uint64_t previous_row_count = 0;
  bool is_drawn = false;
  try {
    while (true) {
      sleep_for(interval, stop);
      row_counts.push_back(metrics.rows_copied);
      if (row_counts.size() > window_size + 1) row_counts.pop_front();
      if (metrics.tables_streaming == metrics.tables) {
        previous_row_count = metrics.tables == 0 ? previous_row_count : row_counts.back();
        if (std::exchange(is_drawn, false)) fmt::print(stderr, "\r\033[K");
        continue;
      }
      const double seconds = std::chrono::duration<double>(interval * (row_counts.size() - 1)).count();
      const std::string line =
          format_progress_line(metrics, row_counts.back() - previous_row_count,
                               static_cast<double>(row_counts.back() - row_counts.front()) / seconds);
      is_interactive ? fmt::print(stderr, "\r\033[K{}", line) : spdlog::info("{}", line);
      is_drawn = is_interactive;
    }
  } catch (const interrupted_error&) {
    if (is_drawn) fmt::print(stderr, "\r\033[K");
  }
}

}  // namespace

progress_display::progress_display(const task_metrics& metrics)
    : thread_([&metrics](const std::stop_token& stop) { show_progress(metrics, stop); }) {}

}  // namespace penstock
