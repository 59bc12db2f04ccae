/* Graphs. A captured graph lives on the host; instantiating it takes device memory. */
#include "driver.h"

struct CUgraphExec_st {
    CUdevice device;
    int64_t cost;
    size_t visit_count;
    Visit visits[];
};

static int64_t node_cost(NodeKind kind) {
    switch (kind) {
    case KERNEL_NODE: return box.graphs_kernel_node;
    case BLAS_NODE: return box.graphs_blas_node;
    case COPY_NODE: return box.graphs_copy_node;
    case MEMSET_NODE: return box.graphs_memset_node;
    default: return box.graphs_other_node;
    }
}

int graph_add_node(CUgraph graph, NodeKind kind) {
    if (graph->node_count == graph->node_capacity) {
        graph->node_capacity = 2 * graph->node_capacity + 16;
        graph->nodes = resize(graph->nodes, graph->node_capacity * sizeof(Node));
    }
    graph->nodes[graph->node_count] = (Node){.kind = kind};
    graph->cost += node_cost(kind);
    return (int)graph->node_count++;
}

/* Straight lines through what was measured at 1, 2 and 4 KiB. */
void graph_add_arguments(CUgraph graph, int size) {
    int64_t at_2kib = box.graphs_arguments_2kib, at_4kib = box.graphs_arguments_4kib;
    if (size > 2048) graph->cost += at_2kib + (at_4kib - at_2kib) * (size - 2048) / 2048;
    else if (size > FREE_ARGUMENTS)
        graph->cost += at_2kib * (size - FREE_ARGUMENTS) / (2048 - FREE_ARGUMENTS);
}

void graph_add_visit(CUgraph graph, const Meeting *meeting) {
    size_t i = 0;
    while (i < graph->visit_count && graph->visits[i].meeting != meeting) i++;
    if (i == graph->visit_count) {
        graph->visits = resize(graph->visits, ++graph->visit_count * sizeof(Visit));
        graph->visits[i] = (Visit){meeting, 0};
    }
    graph->visits[i].times++;
}

CUresult cuGraphDestroy(CUgraph graph) {
    if (!graph) return CUDA_ERROR_INVALID_VALUE;
    free(graph->nodes);
    free(graph->visits);
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    LOCKED;
    if (!graph) return CUDA_ERROR_INVALID_VALUE;
    if (!nodes || *count > graph->node_count) *count = graph->node_count;
    for (size_t i = 0; nodes && i < *count; i++) nodes[i] = (CUgraphNode)&graph->nodes[i];
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) {
    static const CUgraphNodeType types[] = {
        [KERNEL_NODE] = CU_GRAPH_NODE_TYPE_KERNEL,      [COPY_NODE] = CU_GRAPH_NODE_TYPE_MEMCPY,
        [MEMSET_NODE] = CU_GRAPH_NODE_TYPE_MEMSET,      [HOST_NODE] = CU_GRAPH_NODE_TYPE_HOST,
        [EVENT_NODE] = CU_GRAPH_NODE_TYPE_EVENT_RECORD, [BLAS_NODE] = CU_GRAPH_NODE_TYPE_KERNEL,
    };
    *type = types[((Node *)node)->kind];
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     UNUSED unsigned long long flags) {
    CUdevice device;
    TRY(active_device(&device));
    if (!graph) return CUDA_ERROR_INVALID_VALUE;
    int64_t cost = box.graphs_executable + graph->cost;
    TRY(emu_charge(device, GRAPHS, cost));
    CUgraphExec made = resize(NULL, sizeof *made + graph->visit_count * sizeof(Visit));
    *made = (struct CUgraphExec_st){device, cost, graph->visit_count};
    for (size_t i = 0; i < graph->visit_count; i++) made->visits[i] = graph->visits[i];
    *executable = made;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    if (!executable) return CUDA_ERROR_INVALID_VALUE;
    TRY(check_unsafe_call());
    TRY(emu_charge(executable->device, GRAPHS, -executable->cost));
    free(executable);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    LOCKED;
    if (!executable) return CUDA_ERROR_INVALID_VALUE;
    TRY(stream_resolve(&stream));
    if (stream->capture)
        return capture_invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    TRY(emu_enqueue(stream, KERNEL_NODE, NULL));
    for (size_t i = 0; i < executable->visit_count; i++) {
        Visit visit = executable->visits[i];
        backlog_add(&stream->backlog, visit.meeting, emu_arrive(visit.meeting, visit.times));
    }
    return CUDA_SUCCESS;
}
