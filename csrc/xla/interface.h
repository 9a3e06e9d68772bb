// What cgemm uses of XLA's foreign function interface, declared here so that a build needs no JAX.
// tests/package/jax/test_xla_interface.py holds every member and number to jaxlib's header.
#pragma once
#include <stddef.h>
#include <stdint.h>

enum {
  XLA_MAJOR_VERSION = 0,
  XLA_MINOR_VERSION = 3,
  XLA_ASKS_FOR_METADATA = 1,  // The type of an extension.
  XLA_STAGE_EXECUTE = 3,
  XLA_ATTRIBUTE_STRING = 4,
  XLA_INVALID_ARGUMENT = 3,
  XLA_RESOURCE_EXHAUSTED = 8,
  XLA_INTERNAL = 13,
};

typedef struct XlaError XlaError;  // Whoever is given one must destroy it, or return it to XLA.
typedef struct XlaContext XlaContext;

typedef struct XlaExtension {
  size_t bytes;
  int type;
  struct XlaExtension *next;
} XlaExtension;

// Most structs begin with their size, by which either side can tell an older one.
typedef struct {
  size_t bytes;
  XlaExtension *extensions;
} XlaHead;

typedef struct {
  XlaHead head;
  int major, minor;
} XlaVersion;

typedef struct {
  size_t bytes;
  XlaVersion version;
  uint32_t traits;
} XlaMetadata;

typedef struct {
  XlaExtension extension;
  XlaMetadata *metadata;
} XlaMetadataRequest;

// Compact, and in C order.
typedef struct {
  XlaHead head;
  int type;
  void *data;
  int64_t rank, *sizes;
} XlaBuffer;

typedef struct {
  XlaHead head;
  int64_t count;
  int *kinds;
  XlaBuffer **buffers;
} XlaBuffers;

typedef struct {
  const char *data;
  size_t length;
} XlaString;

typedef struct {
  XlaHead head;
  int64_t count;
  int *kinds;
  XlaString **names;
  void **values;
} XlaAttributes;

// The arguments of XLA's functions.

typedef struct {
  XlaHead head;
  const char *message;
  int code;
} XlaCreateError;

typedef struct {
  XlaHead head;
  XlaError *error;
} XlaDestroyError;

typedef struct {
  XlaHead head;
  XlaContext *context;
  void *stream;
} XlaGetStream;

typedef struct {
  XlaHead head;
  XlaContext *context;
  size_t bytes, alignment;
  void *data;
} XlaAllocate;

typedef struct {
  XlaHead head;
  XlaContext *context;
  size_t bytes;
  void *data;
} XlaDeallocate;

typedef struct {
  XlaHead head;
  XlaVersion version;
  const void *internal;
  XlaError *(*create_error)(XlaCreateError *arguments);
  const void *describe_error;
  void (*destroy_error)(XlaDestroyError *arguments);
  const void *register_handler;
  XlaError *(*get_stream)(XlaGetStream *arguments);
  const void *register_type, *get_from_context, *set_state, *get_state;
  XlaError *(*allocate)(XlaAllocate *arguments);
  XlaError *(*deallocate)(XlaDeallocate *arguments);
} XlaFunctions;

typedef struct {
  XlaHead head;
  const XlaFunctions *functions;
  XlaContext *context;
  int stage;
  XlaBuffers operands, results;
  XlaAttributes attributes;
} XlaFrame;

// It returns NULL for success.
typedef XlaError *XlaHandler(XlaFrame *frame);
