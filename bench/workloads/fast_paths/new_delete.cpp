// One new and one sized delete of a small object, as many times as the argument says.
#include "../common.h"

struct Node {
  long words[4];
};

int main(int argc, char **argv) {
  for (long left = number_argument(argc, argv, 1); left > 0; left--) {
    // The compiler may remove a pair whose pointer goes nowhere.
    Node *volatile node = new Node;
    delete node;
  }
  return 0;
}
