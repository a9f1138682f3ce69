#pragma once

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace penstock {

enum class text_color : std::uint8_t { plain, success, warning, error, heading };

bool is_terminal(std::FILE* stream);
bool has_color(std::FILE* stream);
std::string colorize_text(std::string_view text, text_color color, std::FILE* stream = stdout);

// Returns valid UTF-8, with each control character replaced by a space.
std::string make_printable(std::string_view text);

// In order: "1,200", "3.4 MiB", "2 min 5 s", "1 table", "2025-01-31T18:00:00Z".
std::string format_count(std::uint64_t count);
std::string format_bytes(std::uint64_t bytes);
std::string format_duration(double seconds);
std::string format_quantity(std::uint64_t count, std::string_view noun);
std::string format_time(std::int64_t unix_seconds);

// A table with aligned columns. A heading that starts with '>' makes its column right-aligned.
class text_table {
 public:
  explicit text_table(std::vector<std::string> headings);

  // `color` applies to the first cell.
  void add(std::vector<std::string> cells, text_color color = text_color::plain);

  // Omits columns whose cells are all empty. Returns an empty string if there are no rows.
  [[nodiscard]] std::string to_text() const;

 private:
  std::vector<std::pair<std::vector<std::string>, text_color>> rows_;
  std::vector<bool> is_right_aligned_;
};

// Both require a terminal on standard input.
bool prompt_for_confirmation(const std::string& question);
std::string prompt_for_secret(std::string_view prompt);

}  // namespace penstock
