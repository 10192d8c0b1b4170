// The part of Triton's C interface that the backend calls, as documented for the backend API 1.19
// (Triton 2.51). NVIDIA's wheel of the server has no headers.
#pragma once

#include <cstdint>

struct TRITONSERVER_Error;
struct TRITONSERVER_Message;
struct TRITONBACKEND_Backend;
struct TRITONBACKEND_BackendAttribute;
struct TRITONBACKEND_Input;
struct TRITONBACKEND_Model;
struct TRITONBACKEND_ModelInstance;
struct TRITONBACKEND_Output;
struct TRITONBACKEND_Request;
struct TRITONBACKEND_Response;

namespace saker::triton {

inline constexpr uint32_t kApiMajor = 1;
inline constexpr uint32_t kApiMinor = 19;
inline constexpr uint32_t kConfigVersion = 1;
inline constexpr uint32_t kReleaseAll = 1;
inline constexpr uint32_t kFinalResponse = 1;

enum class ArtifactType : int { Filesystem = 0 };
enum class DataType : int { Invalid = 0, Bytes = 13 };  // the others go by their names
enum class ErrorCode : int { Internal = 1, InvalidArgument = 3, Unsupported = 5 };
enum class InstanceKind : int { Cpu = 1, Gpu = 2, Model = 3 };
enum class MemoryType : int { Cpu = 0, PinnedCpu = 1, Gpu = 2 };
enum class Severity : int { Info = 0, Warning = 1, Verbose = 3 };

// Null for success. The caller owns an error.
using Status = TRITONSERVER_Error*;

extern "C" {

Status TRITONSERVER_ErrorNew(ErrorCode code, const char* message);
void TRITONSERVER_ErrorDelete(Status error);
ErrorCode TRITONSERVER_ErrorCode(Status error);
const char* TRITONSERVER_ErrorMessage(Status error);
Status TRITONSERVER_LogMessage(Severity severity, const char* file, int line, const char* message);

DataType TRITONSERVER_StringToDataType(const char* name);
uint32_t TRITONSERVER_DataTypeByteSize(DataType type);

Status TRITONSERVER_MessageNewFromSerializedJson(TRITONSERVER_Message** message, const char* json,
                                                 uint64_t bytes);
Status TRITONSERVER_MessageSerializeToJson(TRITONSERVER_Message* message, const char** json,
                                           uint64_t* bytes);
Status TRITONSERVER_MessageDelete(TRITONSERVER_Message* message);

Status TRITONBACKEND_ApiVersion(uint32_t* major, uint32_t* minor);
Status TRITONBACKEND_BackendConfig(TRITONBACKEND_Backend* backend, TRITONSERVER_Message** config);
Status TRITONBACKEND_BackendAttributeAddPreferredInstanceGroup(
    TRITONBACKEND_BackendAttribute* attributes, InstanceKind kind, uint64_t count,
    const uint64_t* devices, uint64_t deviceCount);

Status TRITONBACKEND_ModelName(TRITONBACKEND_Model* model, const char** name);
Status TRITONBACKEND_ModelVersion(TRITONBACKEND_Model* model, uint64_t* version);
Status TRITONBACKEND_ModelRepository(TRITONBACKEND_Model* model, ArtifactType* type,
                                     const char** folder);
Status TRITONBACKEND_ModelBackend(TRITONBACKEND_Model* model, TRITONBACKEND_Backend** backend);
Status TRITONBACKEND_ModelConfig(TRITONBACKEND_Model* model, uint32_t version,
                                 TRITONSERVER_Message** config);
Status TRITONBACKEND_ModelAutoCompleteConfig(TRITONBACKEND_Model* model, bool* completes);
Status TRITONBACKEND_ModelSetConfig(TRITONBACKEND_Model* model, uint32_t version,
                                    TRITONSERVER_Message* config);
Status TRITONBACKEND_ModelState(TRITONBACKEND_Model* model, void** state);
Status TRITONBACKEND_ModelSetState(TRITONBACKEND_Model* model, void* state);

Status TRITONBACKEND_ModelInstanceModel(TRITONBACKEND_ModelInstance* instance,
                                        TRITONBACKEND_Model** model);
Status TRITONBACKEND_ModelInstanceKind(TRITONBACKEND_ModelInstance* instance, InstanceKind* kind);
Status TRITONBACKEND_ModelInstanceDeviceId(TRITONBACKEND_ModelInstance* instance, int32_t* device);
Status TRITONBACKEND_ModelInstanceState(TRITONBACKEND_ModelInstance* instance, void** state);
Status TRITONBACKEND_ModelInstanceSetState(TRITONBACKEND_ModelInstance* instance, void* state);
Status TRITONBACKEND_ModelInstanceReportStatistics(TRITONBACKEND_ModelInstance* instance,
                                                   TRITONBACKEND_Request* request, bool succeeded,
                                                   uint64_t start, uint64_t computeStart,
                                                   uint64_t computeEnd, uint64_t end);
Status TRITONBACKEND_ModelInstanceReportBatchStatistics(TRITONBACKEND_ModelInstance* instance,
                                                        uint64_t batchSize, uint64_t start,
                                                        uint64_t computeStart, uint64_t computeEnd,
                                                        uint64_t end);

Status TRITONBACKEND_RequestId(TRITONBACKEND_Request* request, const char** id);
Status TRITONBACKEND_RequestInput(TRITONBACKEND_Request* request, const char* name,
                                  TRITONBACKEND_Input** input);
Status TRITONBACKEND_RequestOutputCount(TRITONBACKEND_Request* request, uint32_t* count);
Status TRITONBACKEND_RequestOutputName(TRITONBACKEND_Request* request, uint32_t index,
                                       const char** name);
Status TRITONBACKEND_RequestRelease(TRITONBACKEND_Request* request, uint32_t flags);
Status TRITONBACKEND_InputProperties(TRITONBACKEND_Input* input, const char** name, DataType* type,
                                     const int64_t** shape, uint32_t* rank, uint64_t* bytes,
                                     uint32_t* bufferCount);
Status TRITONBACKEND_InputBuffer(TRITONBACKEND_Input* input, uint32_t index, const void** data,
                                 uint64_t* bytes, MemoryType* memory, int64_t* device);

Status TRITONBACKEND_ResponseNew(TRITONBACKEND_Response** response, TRITONBACKEND_Request* request);
Status TRITONBACKEND_ResponseOutput(TRITONBACKEND_Response* response, TRITONBACKEND_Output** output,
                                    const char* name, DataType type, const int64_t* shape,
                                    uint32_t rank);
Status TRITONBACKEND_OutputBuffer(TRITONBACKEND_Output* output, void** data, uint64_t bytes,
                                  MemoryType* memory, int64_t* device);
Status TRITONBACKEND_ResponseDelete(TRITONBACKEND_Response* response);
// Takes the response, but not the error.
Status TRITONBACKEND_ResponseSend(TRITONBACKEND_Response* response, uint32_t flags, Status error);

}  // extern "C"

}  // namespace saker::triton
