// Input for the compiler, and once preprocessed for the small commands: ordinary use of the standard containers.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

template <int N>
struct Row {
  std::string name;
  long values[N];
};

template <int N>
long tally(const std::vector<std::string> &words) {
  std::map<std::string, std::vector<Row<N>>> index;
  for (const auto &word : words) index[word].push_back({word, {N}});
  long sum = 0;
  for (auto &[word, rows] : index) {
    std::sort(rows.begin(), rows.end(), [](auto &a, auto &b) { return a.name < b.name; });
    sum += rows.size();
  }
  return sum;
}

long all(const std::vector<std::string> &words) { return tally<1>(words) + tally<2>(words); }
