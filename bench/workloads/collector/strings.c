/* A chained hash table of leaf strings that are replaced, appended to with gc_realloc and dropped, and one large
 * buffer that is regrown by doubling. Blocks run from 8 bytes to 1 MiB. Figure: wall time. */
#include "gc_peer.h"

enum { KEYS = 30000, OPERATIONS = 2000000, MAX_TEXT = 4000, JOURNAL_BYTES = 1 << 20 };

struct entry {
  struct entry *next;
  char *key, *text;
  uint32_t hash, length;
};
static struct entry **buckets;
static uint32_t bucket_count, entry_count;
static char *journal;
static size_t journal_length, journal_capacity;

static char letter(const struct entry *entry) { return (char)('a' + entry->hash % 26); }

static void grow_table(void) {
  uint32_t old_count = bucket_count;
  bucket_count = old_count ? 2 * old_count : 16;
  buckets = must(gc_realloc(buckets, bucket_count * sizeof *buckets));
  for (uint32_t i = 0; i < old_count; i++) {
    struct entry *entry = buckets[i], *next;
    for (buckets[i] = NULL; entry; entry = next) {
      struct entry **bucket = &buckets[entry->hash & (bucket_count - 1)];
      next = entry->next;
      entry->next = *bucket;
      *bucket = entry;
    }
  }
}

static char *make_key(uint32_t id) {
  char *key = must(gc_alloc_leaf(8));
  for (int i = 0; i < 7; i++, id >>= 4) key[i] = "0123456789abcdef"[id & 15];
  key[7] = '\0';
  return key;
}

/* The link that holds the key's entry, or the empty link at the end of its chain. */
static struct entry **find(const char *key, uint32_t hash) {
  struct entry **link = &buckets[hash & (bucket_count - 1)];
  while (*link && ((*link)->hash != hash || memcmp((*link)->key, key, 8) != 0)) link = &(*link)->next;
  return link;
}

static void replace(struct entry *entry, uint32_t length) {
  entry->text = memset(must(gc_alloc_leaf(length)), letter(entry), length);
  entry->length = length;
}

static void append(struct entry *entry, uint32_t extra) {
  entry->text = must(gc_realloc(entry->text, entry->length + extra));
  memset(entry->text + entry->length, letter(entry), extra);
  entry->length += extra;
}

static void record(const struct entry *entry) {
  if (!journal || journal_length + entry->length > JOURNAL_BYTES) {
    journal = must(gc_alloc_leaf(journal_capacity = 64));
    journal_length = 0;
  }
  while (journal_length + entry->length > journal_capacity) journal = must(gc_realloc(journal, journal_capacity *= 2));
  memcpy(journal + journal_length, entry->text, entry->length);
  journal_length += entry->length;
}

int main(void) {
  peer_start();
  uint64_t seed = 1, sum = 0;
  for (int i = 0; i < OPERATIONS; i++) {
    if (entry_count >= bucket_count) grow_table();
    uint32_t id = random_below(&seed, KEYS), hash = (uint32_t)mix(id), choice = random_below(&seed, 100);
    char *key = make_key(id);
    struct entry **link = find(key, hash), *entry = *link;
    if (!entry) {
      entry = *link = must(gc_alloc(sizeof *entry));
      entry->key = key;
      entry->hash = hash;
      replace(entry, 8 + choice);
      entry_count++;
      continue;
    }
    CHECK(entry->text[0] == letter(entry) && entry->text[entry->length - 1] == letter(entry));
    sum = mix(sum + entry->length);
    if (choice < 8) {
      record(entry);
      sum += (uint64_t)journal[journal_length / 2];
      *link = entry->next;
      entry_count--;
    } else if (choice < 55 || entry->length > MAX_TEXT) {
      replace(entry, 8 + random_below(&seed, 16u << random_below(&seed, 7)));
    } else {
      append(entry, 1 + random_below(&seed, 120));
    }
  }
  for (uint32_t i = 0; i < bucket_count; i++)
    for (const struct entry *entry = buckets[i]; entry; entry = entry->next)
      for (uint32_t j = 0; j < entry->length; j++) CHECK(entry->text[j] == letter(entry));
  return finish(sum + entry_count, 0x0149620590434c30u);
}
