/* A fork-join thread pool. Its threads start when they are first needed, and sleep between jobs. */
#include "base/thread_pool.h"

#include "base/arithmetic.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>

/* The least that one thread copies. Waking a thread takes as long as copying a good part of this. */
enum { MIN_SHARE_BYTES = 512 << 10 };

static struct {
  pthread_mutex_t job_lock; /* Held for a whole job. */
  pthread_mutex_t lock;
  pthread_cond_t posted;
  pthread_cond_t finished;
  void (*work)(void *, int);
  void *context;
  int parts;
  int started;
  int running;
  int threads;
} pool = {.job_lock = PTHREAD_MUTEX_INITIALIZER,
          .lock = PTHREAD_MUTEX_INITIALIZER,
          .posted = PTHREAD_COND_INITIALIZER,
          .finished = PTHREAD_COND_INITIALIZER};

static int size = 1;

static void count_cores(void) {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) size = CPU_COUNT(&cores);
  if (size > THREAD_POOL_MAX) size = THREAD_POOL_MAX;
}

int thread_pool_size(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, count_cores);
  return size;
}

static void take_parts(void) {
  while (pool.started < pool.parts) {
    const int part = pool.started++;
    pool.running++;
    pthread_mutex_unlock(&pool.lock);
    pool.work(pool.context, part);
    pthread_mutex_lock(&pool.lock);
    if (--pool.running == 0) pthread_cond_signal(&pool.finished);
  }
}

static void *serve(void *unused) {
  pthread_mutex_lock(&pool.lock);
  for (;;) {
    take_parts();
    pthread_cond_wait(&pool.posted, &pool.lock);
  }
  return unused;
}

int thread_start(void *(*run)(void *unused)) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  const int problem = pthread_create(&thread, NULL, run, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (!problem) pthread_detach(thread);
  return problem;
}

/* With fewer threads than asked for, the job only takes longer. */
static void start_threads(int threads) {
  while (pool.threads < threads && thread_start(serve) == 0) pool.threads++;
}

void thread_pool_run(int parts, void (*work)(void *context, int part), void *context) {
  pthread_mutex_lock(&pool.job_lock);
  pthread_mutex_lock(&pool.lock);
  if (pool.threads < parts - 1) start_threads(parts - 1);
  pool.work = work;
  pool.context = context;
  pool.parts = parts;
  pool.started = 0;
  for (int i = 1; i < parts; i++) pthread_cond_signal(&pool.posted);
  take_parts();
  while (pool.running > 0) pthread_cond_wait(&pool.finished, &pool.lock);
  pthread_mutex_unlock(&pool.lock);
  pthread_mutex_unlock(&pool.job_lock);
}

typedef struct copy_job {
  char *target;
  const char *source;
  size_t bytes;
  size_t share;
} copy_job;

static void copy_part(void *context, int part) {
  const copy_job *job = context;
  const size_t at = (size_t)part * job->share;
  memcpy(job->target + at, job->source + at, job->bytes - at < job->share ? job->bytes - at : job->share);
}

void parallel_memcpy(void *target, const void *source, size_t bytes) {
  size_t parts = bytes / MIN_SHARE_BYTES;
  if (parts > 1 && parts > (size_t)thread_pool_size()) parts = (size_t)thread_pool_size();
  if (parts < 2) {
    memcpy(target, source, bytes);
    return;
  }
  copy_job job = {target, source, bytes, (size_t)ceil_div((int64_t)bytes, (int64_t)parts)};
  thread_pool_run((int)parts, copy_part, &job);
}
