#include <filesystem>
#include <set>

#include <catch2/catch_test_macros.hpp>
#include <re2/re2.h>

#include "runner/config/task_file.hpp"
#include "schema/text.hpp"

namespace penstock::testing {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> list_pages() {
  std::vector<fs::path> pages{PENSTOCK_ROOT "/README.md", PENSTOCK_ROOT "/CHANGELOG.md"};
  for (const auto& entry : fs::recursive_directory_iterator(PENSTOCK_ROOT "/docs")) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path());
  }
  return pages;
}

// Returns the first capture group of every match.
std::vector<std::string> find_matches(absl::string_view text, const RE2& pattern) {
  std::vector<std::string> matches;
  for (std::string match; RE2::FindAndConsume(&text, pattern, &match);) matches.push_back(match);
  return matches;
}

std::string read_without_code_blocks(const fs::path& page) {
  std::string text = read_file(page);
  RE2::GlobalReplace(&text, "(?s)```.*?```", "");
  return text;
}

// The anchors that GitHub generates for the headings of `page`.
std::set<std::string> list_anchors(const fs::path& page) {
  std::set<std::string> anchors;
  for (std::string& heading : find_matches(read_without_code_blocks(page), "(?m)^#+ (.*)$")) {
    RE2::GlobalReplace(&heading, R"([^\w -])", "");
    RE2::GlobalReplace(&heading, " ", "-");
    anchors.insert(to_lower(heading));
  }
  return anchors;
}

// Whether `link`, which is relative to `page`, names an existing file and one of its anchors.
bool is_valid_link(const fs::path& page, const std::string& link) {
  const std::size_t anchor_offset = link.find('#');
  const fs::path target = anchor_offset == 0 ? page : page.parent_path() / link.substr(0, anchor_offset);
  if (!fs::exists(target)) return false;
  return anchor_offset == std::string::npos || list_anchors(target).contains(link.substr(anchor_offset + 1));
}

// The program's source code without comment lines, and with adjacent string literals joined.
std::string read_program_source() {
  std::string source;
  for (const char* layer : {"schema", "connectors", "sync", "runner"}) {
    for (const auto& entry : fs::recursive_directory_iterator(fs::path(PENSTOCK_ROOT) / layer)) {
      if (is_one_of(entry.path().extension().string(), ".cpp .hpp")) source += read_file(entry.path());
    }
  }
  RE2::GlobalReplace(&source, R"((?m)^ *//.*$)", "");
  RE2::GlobalReplace(&source, R"("\s+")", "");
  return source;
}

}  // namespace

TEST_CASE("the link check rejects a missing file and a missing anchor", "[unit][docs]") {
  const fs::path page = PENSTOCK_ROOT "/docs/filters.md";
  CHECK(is_valid_link(page, "#row-filters"));
  CHECK(is_valid_link(page, "selecting.md#merged-tables"));
  CHECK_FALSE(is_valid_link(page, "selecting.md#merged-shards"));
  CHECK_FALSE(is_valid_link(page, "missing.md"));
}

TEST_CASE("every relative link, anchor and source path in the manual exists", "[unit][docs]") {
  std::size_t link_count = 0;
  for (const fs::path& page : list_pages()) {
    const std::string text = read_without_code_blocks(page);
    for (const std::string& link : find_matches(text, R"(\]\(([^):]+)\))")) {
      CAPTURE(page, link);
      CHECK(is_valid_link(page, link));
      ++link_count;
    }
    for (const std::string& path : find_matches(text, R"(`((?:schema|connectors|sync|runner|tests)/[\w./]*)`)")) {
      CAPTURE(page, path);
      CHECK(fs::exists(fs::path(PENSTOCK_ROOT) / path));
    }
  }
  CHECK(link_count > 0);
}

TEST_CASE("every message on the troubleshooting page occurs in the source code", "[unit][docs]") {
  const std::string source = read_program_source();
  const auto first_cells = find_matches(read_file(PENSTOCK_ROOT "/docs/troubleshooting.md"), R"((?m)^\| (`.*?`) \|)");
  CHECK_FALSE(first_cells.empty());
  for (const std::string& cell : first_cells) {
    for (const std::string& message : find_matches(cell, "`(.*?)`")) {
      // "..." stands for a name or a value: a format field, or an expression between two literals.
      std::string pattern = RE2::QuoteMeta(message);
      RE2::GlobalReplace(&pattern, R"(\\ \\\.\\\.\\\.\\ )", "[^;]{1,80}");
      CAPTURE(message);
      const bool is_in_source = RE2::PartialMatch(source, pattern);
      CHECK(is_in_source);
    }
  }
}

}  // namespace penstock::testing
