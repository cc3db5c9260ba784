/* Allocates a thousand lists, keeps one, and collects. There is nothing to set up, and no root to register. */
#include <hunkgc.h>
#include <stdio.h>
#include <stdlib.h>

enum { LISTS = 1000, LENGTH = 100 };

struct node {
  struct node *next;
  long value;
};

static struct node *count_to(long last) {
  struct node *list = NULL;
  for (long value = last; value > 0; value--) {
    struct node *node = gc_alloc(sizeof *node);
    if (!node) {
      perror("gc_alloc");
      exit(1);
    }
    *node = (struct node){list, value};
    list = node;
  }
  return list;
}

int main(void) {
  struct node *kept = NULL;
  for (int i = 0; i < LISTS; i++) kept = count_to(LENGTH);
  printf("Allocated %d lists (%zu KiB) and kept the last.\n", LISTS, LISTS * LENGTH * sizeof *kept / 1024);

  size_t reclaimed = gc_collect();
  printf("The collection reclaimed %zu KiB.\n", reclaimed / 1024);

  long sum = 0;
  for (const struct node *node = kept; node; node = node->next) sum += node->value;
  printf("The kept list still sums to %ld.\n", sum);
  return reclaimed > 0 && sum == LENGTH * (LENGTH + 1) / 2 ? 0 : 1;
}
