// Names no function of the library, so a linker would leave it out unless it is told otherwise.
int main() {
  int *volatile number = new int;
  delete number;
}
