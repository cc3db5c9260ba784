// The standard containers as an indexer uses them: strings, ordered and hashed maps, vectors, lists, shared pointers.
#include <cstdint>
#include <cstdio>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace {

constexpr int kDocuments = 20000, kWindow = 2000, kVocabulary = 30000;

struct Document {
  int id;
  std::vector<std::string> words;
  std::map<std::string, int> counts;
};

using Index = std::unordered_map<std::string, std::list<std::shared_ptr<Document>>>;

std::shared_ptr<Document> write(int id, std::mt19937 &random) {
  auto document = std::make_shared<Document>();
  document->id = id;
  for (unsigned left = 5 + random() % 50; left > 0; left--) {
    unsigned rarest = 1 + random() % kVocabulary, word = random() % rarest;
    document->words.push_back(std::string(4 + word % 30, 'a' + word % 26) + std::to_string(word));
    document->counts[document->words.back()]++;
  }
  return document;
}

// Documents leave in the order that they came, so the one to forget is first in each of its lists.
void forget(Index &index, const Document &document) {
  for (const auto &[word, count] : document.counts) {
    auto entry = index.find(word);
    entry->second.pop_front();
    if (entry->second.empty()) index.erase(entry);
  }
}

std::size_t related(const Index &index, const Document &document) {
  std::set<int> ids;
  for (const auto &word : document.words) ids.insert(index.at(word).front()->id);
  return ids.size();
}

}  // namespace

int main() {
  std::mt19937 random(1);
  Index index;
  std::deque<std::shared_ptr<Document>> window;
  std::uint64_t sum = 0;
  for (int id = 0; id < kDocuments; id++) {
    window.push_back(write(id, random));
    for (const auto &[word, count] : window.back()->counts) index[word].push_back(window.back());
    sum = sum * 31 + related(index, *window.back());
    if (window.size() > kWindow) {
      forget(index, *window.front());
      window.pop_front();
    }
  }
  std::printf("containers %016llx\n", static_cast<unsigned long long>(sum + index.size()));
}
