/* A piece of device work as a value, so that it can be queued now or recorded for later. */
#ifndef PERI_EXEC_COMMAND_H
#define PERI_EXEC_COMMAND_H

#include "memory/hazard.h"

typedef enum command_kind { COMMAND_LAUNCH, COMMAND_COPY, COMMAND_FILL, COMMAND_CALL } command_kind;

typedef struct command {
  command_kind kind;
  bool pure;          /* It does nothing but write its spans. */
  const char *name;   /* Of a kernel or a library call. It is never freed. */
  const char *source; /* Of a built-in kernel. It is never freed. */
  const char *reason; /* Why such a kernel fuses no more than it does, or NULL. It is never freed. */
  union {
    struct {
      backend_function *function;
      const launch_shape *shape;
      void **arguments;
      /* For a built-in kernel, which a recording compiles at its end: its jit/builtin.h, and its one argument's size.
       */
      const struct builtin *late;
      size_t bytes;
    } launch;
    struct {
      char *target;
      const char *source;
      size_t bytes;
    } copy;
    struct {
      char *target;
      uint32_t pattern;
      int width;
      size_t count;
    } fill;
    struct {
      backend_work *issue;
      const void *request;
      size_t bytes;
    } call;
  };
} command;

/* Hands the command to the back end, with no hazard tracking. */
peri_status command_issue(const command *self, peri_stream *stream, backend_stream *handle);
/* Queues the command with hazard tracking, or adds it to this thread's recording. The spans have been through
 * access_prepare. */
peri_status command_submit(const command *self, peri_stream *stream, const access_span *spans, int count);
/* Allocates the workspace that `work` asks for, and submits the COMMAND_CALL whose request contains `work`. The spans
 * must have been through access_prepare, and their array needs room for one more, which is the workspace's. */
peri_status command_submit_call(const command *call, device *on, backend_workspace *work, access_span *spans,
                                int count);

/* While this is set, each kernel that this thread submits is described in it, for gpu.explain. */
extern _Thread_local strbuf *command_journal;
/* `site` is the user's line, or NULL. */
void command_describe(strbuf *out, const command *self, const char *site);

#endif
