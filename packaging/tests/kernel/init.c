// The machine's first process. It runs the one command in /command, prints its output and its status, and powers off.
// That file holds strings that end in NUL: a folder, any NAME=VALUE, and then the arguments.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

static char text[1 << 16];

static void run_command(void) {
  static char *arguments[64];
  char *end = text + read(open("/command", O_RDONLY | O_CLOEXEC), text, sizeof text), *at = text;
  if (chdir(at) != 0) return;
  for (int count = 0; (at += strlen(at) + 1) < end;) {
    if (count == 0 && strchr(at, '='))
      putenv(at);
    else
      arguments[count++] = at;
  }
  execv(arguments[0], arguments);
}

int main(void) {
  mount("proc", "/proc", "proc", 0, NULL);
  mount("dev", "/dev", "devtmpfs", 0, NULL);
  int output = open("/output", O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666), status = 0;
  pid_t child = fork();
  if (child == 0) {
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0), dup2(output, 1), dup2(output, 2);
    run_command();
    perror("the command does not start");
    _exit(127);
  }
  while (wait(&status) != child) continue;

  struct termios console;
  tcgetattr(1, &console), cfmakeraw(&console), tcsetattr(1, TCSANOW, &console);
  lseek(output, 0, SEEK_SET);
  for (ssize_t length; (length = read(output, text, sizeof text)) > 0;) fwrite(text, 1, length, stdout);
  printf("\nstatus %d\n", WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  fflush(stdout), tcdrain(1);
  reboot(RB_POWER_OFF);
}
