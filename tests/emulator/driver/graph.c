// The one graph that EMULATOR_CAPTURING captures into. It holds user objects, and no work.
#include <pthread.h>
#include <stdlib.h>

#include "driver/driver.h"

struct CUuserObject_st {
  void *context;
  CUhostFn destroy;
  CUuserObject next;
};

static struct CUgraph_st {
  CUuserObject objects;
} the_graph;

_Thread_local bool is_in_destructor;

static void *run_destructors(void *objects) {
  is_in_destructor = true;
  for (CUuserObject object = objects, next; object; object = next) {
    next = object->next;
    object->destroy(object->context);
    free(object);
  }
  return NULL;
}

static void destroy_on_another_thread(CUuserObject objects) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, run_destructors, objects) || pthread_join(thread, NULL)) abort();
}

void emulator_destroy_graph(void) {
  CUuserObject objects = the_graph.objects;
  the_graph.objects = NULL;
  destroy_on_another_thread(objects);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status, cuuint64_t *number,
                                   CUgraph *graph, const CUgraphNode **dependencies, size_t *count) {
  *graph = &the_graph;
  return cuStreamIsCapturing(stream, status);
}

CUresult cuUserObjectCreate(CUuserObject *object, void *context, CUhostFn destroy, unsigned references,
                            unsigned flags) {
  CALL(NEEDS_DRIVER);
  REQUIRE(references == 1 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  *object = malloc(sizeof **object);
  if (!*object) return CUDA_ERROR_OUT_OF_MEMORY;
  **object = (struct CUuserObject_st){context, destroy, NULL};
  return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned references) {
  CALL(NEEDS_DRIVER);
  REQUIRE(references == 1);
  destroy_on_another_thread(object);
  return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned references, unsigned flags) {
  CALL(NEEDS_DRIVER);
  REQUIRE(graph == &the_graph && references == 1 && flags == CU_GRAPH_USER_OBJECT_MOVE);
  object->next = graph->objects, graph->objects = object;
  return CUDA_SUCCESS;
}
