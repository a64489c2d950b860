#include "comm/process_group.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/full.h>
#include <torch/library.h>

#include "comm/staging.h"
#include "device/streams.h"

namespace ocl::comm {
namespace {

using namespace c10d;
using Handle = c10::intrusive_ptr<Work>;
using Transport = c10::intrusive_ptr<Backend>;
using Step = std::function<void()>;
using Lists = std::vector<Tensors>;

template <class Item>
Item& only(std::vector<Item>& items, const char* op) {
  TORCH_CHECK_VALUE(items.size() == 1, op, ": expected one entry for this process, but got ",
                    items.size());
  return items[0];
}

void check_alike(const char* op, const Tensors& parts, const at::Tensor& own, bool same_size) {
  for (const at::Tensor& part : parts) {
    TORCH_CHECK_TYPE(part.dtype() == own.dtype(), op, ": got both ", part.scalar_type(), " and ",
                     own.scalar_type());
    TORCH_CHECK_VALUE(part.device() == own.device(), op, ": got tensors on both ", part.device(),
                      " and ", own.device());
    TORCH_CHECK_VALUE(!same_size || part.numel() == own.numel(), op, ": got tensors of both ",
                      part.numel(), " and ", own.numel(), " elements");
  }
}

Step staging(Transfer transfer) {
  return [transfer = std::move(transfer)] { stage(transfer); };
}

// Where `parts` views `whole` in rank order, which its layout may allow only for a copy.
Step in_parts(at::Tensor input, at::Tensor output,
              std::function<Step(at::Tensor, at::Tensor)> step) {
  return [=] {
    at::Tensor dense = output.is_contiguous() ? output : output.new_empty(output.sizes());
    step(input.contiguous().view(-1), dense.view(-1))();
    if (!dense.is_same(output)) output.copy_(dense);
  };
}

class ProcessGroupOcl final : public Backend {
 public:
  explicit ProcessGroupOcl(Transport transport)
      : Backend(transport->getRank(), transport->getSize()), transport_(std::move(transport)) {}

  const std::string getBackendName() const override { return "ocl"; }
  c10::intrusive_ptr<Options> getBackendOptions() override {
    return transport_->getBackendOptions();
  }
  void setTimeout(std::chrono::milliseconds timeout) override { transport_->setTimeout(timeout); }
  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return submitted_; }
  void shutdown() override { collectives_.finish(), messages_.finish(); }

  Handle broadcast(Tensors& tensors, const BroadcastOptions& options) override {
    at::Tensor& tensor = only(tensors, "broadcast");
    return submit(OpType::BROADCAST, tensor, tensors, {broadcasting(tensor, tensor, options)});
  }

  Handle allreduce(Tensors& tensors, const AllreduceOptions& options) override {
    at::Tensor& tensor = only(tensors, "all_reduce");
    Step step =
        tensor.is_sparse() ? reducing_sparse(tensor, options) : reducing(tensors, tensors, options);
    return submit(OpType::ALLREDUCE, tensor, tensors, {step});
  }

  Handle allreduce_coalesced(Tensors& tensors, const AllreduceCoalescedOptions& options) override {
    std::vector<Step> steps;
    for (const at::Tensor& tensor : tensors) steps.push_back(reducing({tensor}, {tensor}, options));
    return submit(OpType::ALLREDUCE_COALESCED, tensors.at(0), tensors, steps);
  }

  Handle reduce(Tensors& tensors, const ReduceOptions& options) override {
    at::Tensor& tensor = only(tensors, "reduce");
    Tensors outputs = {is_root(options.rootRank) ? tensor : at::Tensor()};
    return submit(OpType::REDUCE, tensor, tensors,
                  {reducing(tensors, outputs, options, options.rootRank)});
  }

  Handle allgather(Lists& outputs, Tensors& inputs, const AllgatherOptions& options) override {
    at::Tensor& input = only(inputs, "all_gather");
    Tensors& parts = for_each_rank(only(outputs, "all_gather"), "all_gather");
    check_alike("all_gather", parts, input, /*same_size=*/false);
    check_alike("all_gather", {parts[rank_]}, input, /*same_size=*/true);
    std::vector<Step> steps;
    if (std::ranges::all_of(parts, [&](auto& part) { return part.numel() == input.numel(); })) {
      steps = {all_gathering(transport_, input, parts, options)};
    } else {
      for (int root = 0; root < size_; ++root) {
        steps.push_back(
            broadcasting(input, parts[root], {.rootRank = root, .timeout = options.timeout}));
      }
    }
    return submit(OpType::ALLGATHER, input, parts, steps);
  }

  Handle _allgather_base(at::Tensor& output, at::Tensor& input,
                         const AllgatherOptions& options) override {
    Tensors outputs = {output}, inputs = {input};
    return allgather_into_tensor_coalesced(outputs, inputs, options);
  }

  Handle allgather_into_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const AllgatherOptions& options) override {
    std::vector<Step> steps;
    for (size_t i = 0; i < inputs.size(); ++i) {
      check_whole("all_gather_into_tensor", outputs.at(i), inputs[i]);
      steps.push_back(
          in_parts(inputs[i], outputs[i], [=, to = transport_](at::Tensor in, at::Tensor out) {
            return all_gathering(to, in, out.tensor_split(to->getSize()), options);
          }));
    }
    return submit(OpType::_ALLGATHER_BASE, inputs.at(0), outputs, steps);
  }

  Handle gather(Lists& outputs, Tensors& inputs, const GatherOptions& options) override {
    at::Tensor& input = only(inputs, "gather");
    Tensors parts =
        is_root(options.rootRank) ? for_each_rank(only(outputs, "gather"), "gather") : Tensors{};
    check_alike("gather", parts, input, /*same_size=*/true);
    auto exchange = [=, to = transport_](Packed& in, Packed& out) {
      Lists lists(!out.parts.empty(), out.parts);
      return to->gather(lists, in.parts, options);
    };
    return submit(OpType::GATHER, input, parts, {staging({inputs, parts, exchange, size_})});
  }

  Handle scatter(Tensors& outputs, Lists& inputs, const ScatterOptions& options) override {
    at::Tensor& output = only(outputs, "scatter");
    Tensors parts =
        is_root(options.rootRank) ? for_each_rank(only(inputs, "scatter"), "scatter") : Tensors{};
    check_alike("scatter", parts, output, /*same_size=*/true);
    auto exchange = [=, to = transport_](Packed& in, Packed& out) {
      Lists lists(!in.parts.empty(), in.parts);
      return to->scatter(out.parts, lists, options);
    };
    return submit(OpType::SCATTER, output, outputs, {staging({parts, outputs, exchange, size_})});
  }

  Handle reduce_scatter(Tensors& outputs, Lists& inputs,
                        const ReduceScatterOptions& options) override {
    at::Tensor& output = only(outputs, "reduce_scatter");
    Tensors& parts = for_each_rank(only(inputs, "reduce_scatter"), "reduce_scatter");
    check_alike("reduce_scatter", parts, output, /*same_size=*/false);
    check_alike("reduce_scatter", {parts[rank_]}, output, /*same_size=*/true);
    return submit(OpType::REDUCE_SCATTER, output, outputs,
                  {reducing(parts, own_of(output), options)});
  }

  Handle _reduce_scatter_base(at::Tensor& output, at::Tensor& input,
                              const ReduceScatterOptions& options) override {
    Tensors outputs = {output}, inputs = {input};
    return reduce_scatter_tensor_coalesced(outputs, inputs, options);
  }

  Handle reduce_scatter_tensor_coalesced(Tensors& outputs, Tensors& inputs,
                                         const ReduceScatterOptions& options) override {
    std::vector<Step> steps;
    for (size_t i = 0; i < inputs.size(); ++i) {
      check_whole("reduce_scatter_tensor", inputs[i], outputs.at(i));
      at::AutoDispatchBelowADInplaceOrView untracked;
      steps.push_back(
          reducing(inputs[i].reshape(-1).tensor_split(size_), own_of(outputs[i]), options));
    }
    return submit(OpType::_REDUCE_SCATTER_BASE, outputs.at(0), outputs, steps);
  }

  Handle alltoall(Tensors& outputs, Tensors& inputs, const AllToAllOptions& options) override {
    for (Tensors* side : {&outputs, &inputs}) {
      check_alike("all_to_all", for_each_rank(*side, "all_to_all"), inputs.at(0),
                  /*same_size=*/false);
    }
    return submit(OpType::ALLTOALL, inputs[0], outputs,
                  {trading(transport_, inputs, outputs, options)});
  }

  Handle alltoall_base(at::Tensor& output, at::Tensor& input, std::vector<int64_t>& output_rows,
                       std::vector<int64_t>& input_rows, const AllToAllOptions& options) override {
    check_alike("all_to_all_single", {output}, input, /*same_size=*/false);
    at::AutoDispatchBelowADInplaceOrView untracked;
    Step step = trading(transport_, split_rows(input, input_rows), split_rows(output, output_rows),
                        options);
    return submit(OpType::ALLTOALL_BASE, input, {output}, {step});
  }

  Handle send(Tensors& tensors, int peer, int tag) override {
    return post(OpType::SEND, only(tensors, "send"), peer, tag);
  }

  Handle recv(Tensors& tensors, int peer, int tag) override {
    return post(OpType::RECV, only(tensors, "recv"), peer, tag);
  }

  Handle recvAnysource(Tensors& tensors, int tag) override {
    return post(OpType::RECVANYSOURCE, only(tensors, "recv"), std::nullopt, tag);
  }

  // As with NCCL, it also waits for the current stream.
  Handle barrier(const BarrierOptions& options) override {
    at::Device device = started() && device_counts().listed ? at::Device(kDeviceType) : at::kCPU;
    BarrierOptions on_host{.timeout = options.timeout};
    return submit(OpType::BARRIER, device, {},
                  {[=, to = transport_] { to->barrier(on_host)->wait(); }});
  }

  void monitoredBarrier(const BarrierOptions& options, bool all_ranks) override {
    collectives_.finish();
    transport_->monitoredBarrier(options, all_ranks);
  }

 private:
  bool is_root(int64_t root) const {
    TORCH_CHECK_VALUE(root >= 0 && root < size_, "There is no rank ", root, " in a group of ",
                      size_);
    return root == rank_;
  }

  Tensors& for_each_rank(Tensors& tensors, const char* op) const {
    TORCH_CHECK_VALUE(std::ssize(tensors) == size_, op, ": expected a tensor for each of ", size_,
                      " ranks, but got ", tensors.size());
    return tensors;
  }

  void check_whole(const char* op, const at::Tensor& whole, const at::Tensor& part) const {
    check_alike(op, {whole}, part, /*same_size=*/false);
    TORCH_CHECK_VALUE(whole.numel() == part.numel() * size_, op, ": ", size_, " parts of ",
                      part.numel(), " elements do not make a whole of ", whole.numel());
  }

  Tensors own_of(const at::Tensor& output) const {
    Tensors outputs(size_);
    outputs[rank_] = output;
    return outputs;
  }

  Tensors split_rows(const at::Tensor& tensor, const std::vector<int64_t>& rows) const {
    TORCH_CHECK_VALUE(!rows.empty() || tensor.size(0) % size_ == 0,
                      "all_to_all_single: ", tensor.size(0), " rows do not divide among ", size_,
                      " ranks");
    Tensors parts = rows.empty() ? tensor.tensor_split(size_) : tensor.split_with_sizes(rows);
    return for_each_rank(parts, "all_to_all_single");
  }

  Step broadcasting(const at::Tensor& input, const at::Tensor& output, BroadcastOptions options) {
    bool sends = is_root(options.rootRank);
    auto exchange = [=, to = transport_](Packed& in, Packed&) {
      return to->broadcast(in.parts, options);
    };
    return staging({.inputs = Tensors(sends, input),
                    .outputs = Tensors(!sends || !input.is_same(output), output),
                    .exchange = exchange,
                    .in_place = true});
  }

  static Step all_gathering(Transport to, at::Tensor input, Tensors parts,
                            AllgatherOptions options) {
    auto exchange = [=](Packed& in, Packed& out) {
      Lists lists = {out.parts};
      return to->allgather(lists, in.parts, options);
    };
    return staging({{input}, parts, exchange, to->getSize()});
  }

  // Each rank knows only its own parts' sizes, so they first agree on the longest.
  static Step trading(Transport to, Tensors inputs, Tensors outputs, AllToAllOptions options) {
    return [=] {
      int64_t own = 0;
      for (const at::Tensor& input : inputs) own = std::max<int64_t>(own, input.nbytes());
      Tensors longest = {at::full({1}, own, at::kLong)};
      to->allreduce(longest, {.reduceOp = ReduceOp::MAX, .timeout = options.timeout})->wait();
      auto exchange = [&](Packed& in, Packed& out) {
        return to->alltoall_base(out.whole, in.whole, out.sizes, in.sizes, options);
      };
      stage({inputs, outputs, exchange, to->getSize(), longest[0].item<int64_t>()});
    };
  }

  // Every defined output gets the reduction of its input. The transport has no average.
  template <class Options>
  Step reducing(Tensors inputs, Tensors outputs, const Options& options,
                std::optional<int64_t> root = {}) {
    ReduceOp::RedOpType op = options.reduceOp;
    at::ScalarType dtype = inputs[0].scalar_type();
    bool averages = op == ReduceOp::AVG, is_floating = at::isFloatingType(dtype);
    TORCH_CHECK_VALUE(op != ReduceOp::PREMUL_SUM,
                      "The backend ocl has no PREMUL_SUM: scale the tensor, and sum it");
    TORCH_CHECK_TYPE(!averages || dtype != at::kBool, "ReduceOp.AVG does not take bool tensors");
    bool is_bitwise = op == ReduceOp::BAND || op == ReduceOp::BOR || op == ReduceOp::BXOR;
    TORCH_CHECK_TYPE(!is_bitwise || !is_floating, "A bitwise ReduceOp does not take ", dtype,
                     " tensors");
    at::ScalarType carrier = carrier_of(dtype);
    if (averages || op == ReduceOp::SUM) op = dtype == at::kBool ? ReduceOp::MAX : ReduceOp::SUM;
    auto exchange = [=, to = transport_, timeout = options.timeout](Packed& in, Packed&) {
      Tensors whole = {in.whole};
      return root ? to->reduce(whole, {.reduceOp = op, .rootRank = *root, .timeout = timeout})
                  : to->allreduce(whole, {.reduceOp = op, .timeout = timeout});
    };
    return [=, size = size_]() mutable {
      bool divides_first = averages && dtype == at::kHalf;  // whose sum would overflow
      for (at::Tensor& input : inputs) input = divides_first ? input.div(size) : input;
      stage({.inputs = inputs,
             .outputs = outputs,
             .exchange = exchange,
             .width = std::ssize(inputs),
             .in_place = true,
             .carrier = carrier});
      for (const at::Tensor& output : outputs) {
        if (!averages || divides_first || !output.defined()) continue;
        is_floating ? output.div_(size) : output.div_(size, "trunc");
      }
    };
  }

  // It goes whole, as the ranks' sizes differ. The sum gets new memory, on the collectives' stream.
  Step reducing_sparse(at::Tensor tensor, AllreduceOptions options) {
    std::optional<c10::Stream> callers;
    if (!tensor.is_cpu()) callers = current_stream(device_or_current(tensor.get_device()));
    return [=, to = transport_] {
      Tensors host = {tensor.cpu()};
      to->allreduce(host, options)->wait();
      if (!callers) return;
      tensor.copy_(host[0]);
      for (at::Tensor part : {tensor._indices(), tensor._values()}) part.record_stream(*callers);
    };
  }

  static at::ScalarType carrier_of(at::ScalarType dtype) {
    if (dtype == at::kBool) return at::kByte;
    if (dtype == at::kShort) return at::kInt;
    for (auto known : {at::kFloat, at::kDouble, at::kHalf, at::kBFloat16, at::kByte, at::kChar,
                       at::kInt, at::kLong}) {
      if (dtype == known) return dtype;
    }
    TORCH_CHECK_TYPE(false, "The backend ocl cannot reduce ", dtype, " tensors");
  }

  Handle submit(OpType type, const at::Tensor& like, Tensors outputs, std::vector<Step> steps) {
    return submit(type, like.device(), std::move(outputs), std::move(steps));
  }

  Handle submit(OpType type, at::Device device, Tensors outputs, std::vector<Step> steps) {
    auto job = c10::make_intrusive<Job>(rank_, type, device, std::move(outputs));
    ++submitted_;
    collectives_.submit([job, steps = std::move(steps)] {
      job->run([&] {
        for (const Step& step : steps) step();
      });
    });
    return job;
  }

  // A message goes whole. Each is posted in order and awaited apart, as any may arrive first.
  Handle post(OpType type, const at::Tensor& tensor, std::optional<int> peer, int tag) {
    TORCH_CHECK_VALUE(!peer || !is_root(*peer), "A rank cannot exchange a message with itself");
    TORCH_CHECK_VALUE(tag >= 0, "A message's tag cannot be negative, but got ", tag);
    auto job = c10::make_intrusive<Job>(rank_, type, tensor.device(), Tensors{tensor});
    messages_.submit([=, to = transport_] {
      bool sends = type == OpType::SEND;
      Tensors host;
      Handle posted;
      auto start = [&] {
        host = {host_bytes(tensor.nbytes(), tensor.device())};
        if (sends) host[0].copy_(as_bytes(tensor));
        posted = sends  ? to->send(host, *peer, tag)
                 : peer ? to->recv(host, *peer, tag)
                        : to->recvAnysource(host, tag);
      };
      if (!job->run(start, /*is_last=*/false)) return;
      spawn([=, keep = to] {
        job->run([&] {
          posted->wait();
          if (sends) return;
          job->source = posted->sourceRank();
          fill_from_bytes(tensor, host[0]);
        });
      });
    });
    return job;
  }

  Transport transport_;
  Worker collectives_, messages_;
  std::atomic<uint64_t> submitted_ = 0;
};

}  // namespace

c10::intrusive_ptr<Backend> make_process_group(Transport transport) {
  return c10::make_intrusive<ProcessGroupOcl>(std::move(transport));
}

}  // namespace ocl::comm
