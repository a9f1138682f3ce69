#pragma once

#include <set>
#include <string>
#include <vector>

#include "tests/support/random_generator.hpp"

namespace penstock::testing {

struct sample_column {
  std::string name;
  std::string type;
  std::string categories;  // the letters of expression_generator under which it is an operand
  std::string values;      // SQL literals, separated by |
};

// Columns of every type, with edge values.
const std::vector<sample_column>& get_sample_columns();

struct generated_expression {
  std::string sql;
  char category = 'N';
  std::set<std::string> columns;
  std::vector<std::string> subexpressions;
};

// Generates MySQL expressions over the sample columns. The categories are I integer, K small integer, N any number,
// B condition, S string, X binary string, D date or datetime, T time, J JSON and G aggregate.
class expression_generator {
 public:
  explicit expression_generator(random_generator& random) : random_(random) {}

  // The number of consecutive indexes that puts every operator and function at the root once.
  static int get_form_count();
  // `form_index` selects the root, cyclically; the operands are random.
  generated_expression generate_form(int form_index);
  // Without `uses_columns`, the operands are literals.
  generated_expression generate_scalar(bool uses_columns);
  generated_expression generate_condition();

 private:
  generated_expression generate_category(char category, bool uses_columns);
  std::string expand_form(std::string_view form, int depth);
  std::string generate_operand(char category, int depth);

  random_generator& random_;
  bool uses_columns_ = true;
  std::set<std::string> columns_;
  std::vector<std::string> subexpressions_;
};

}  // namespace penstock::testing
