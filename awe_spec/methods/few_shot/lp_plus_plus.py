"""LP++ (Huang et al.): a linear probe blended with the text, with step sizes from the data."""

import torch
import torch.nn.functional as F

from awe_spec.core.settings import Count
from awe_spec.methods import Features, Fitted, Given, Size, Work, register
from awe_spec.methods.given import Use
from awe_spec.methods.heads import LinearEndpoint, head_state
from awe_spec.methods.official import HasOfficialSetting, few_shot_validation
from awe_spec.methods.training import LOGITS_AT_ONCE, accumulate
from awe_spec.models.preprocess import MILD


@register("lp++")
class LpPlusPlus(LinearEndpoint, HasOfficialSetting):
    """Trains class prototypes, and how much of each class's text to blend in."""

    takes_joined_encoders = True

    steps: Count = 300

    def features_to_fit(self, size: Size) -> dict[Use, Features]:
        return {"shots": Features(centre=False, augmentation=MILD, views=1)}

    def fit(self, given: Given) -> Fitted:
        x, labels, text = (
            given.shots.features(given.shots.views()[0]),
            given.shots.labels,
            given.class_vectors,
        )
        (count, width), cosines = x.shape, x @ text.T
        weight = torch.zeros_like(text).index_add_(0, labels, x).requires_grad_()
        bias = ((2 * torch.rand(len(text)) - 1) / width**0.5).to(x.device).requires_grad_()
        blend = (250 * cosines.gather(1, labels[:, None]).mean()).repeat(len(text)).requires_grad_()
        optimizer = torch.optim.SGD(
            [weight, bias], 4 * count / float(torch.linalg.eigvalsh((x.T @ x).cpu())[-1]), momentum=0.9
        )
        blend_rate = count / (4 * cosines.square().sum(0).max())
        if self.official:
            chosen = few_shot_validation(given)
            val, val_labels = given.val.features()[chosen], given.val.labels[chosen]

        def loss_of(rows: slice) -> torch.Tensor:
            return F.cross_entropy(F.linear(x[rows], weight, bias) + blend * cosines[rows], labels[rows])

        losses, best, kept = [], -1, {}
        for step in range(1, self.steps + 1):
            optimizer.zero_grad()  # as in the official code, the blend's gradient is never cleared
            losses.append(accumulate(loss_of, count, LOGITS_AT_ONCE // len(text)))
            optimizer.step()
            with torch.no_grad():
                if step % 10 == 0 and blend.grad is not None:
                    blend -= blend_rate * blend.grad
                head = weight + blend[:, None] * text
                score = (
                    int((F.linear(val, head, bias).argmax(-1) == val_labels).sum()) if self.official else 0
                )
                if score >= best:
                    best, kept = score, head_state(given.zero_shot_head, head, bias.clone())
        return Fitted(kept, losses=torch.stack(losses).tolist())

    def work(self, size: Size) -> Work:
        weights = size.classes * size.cost.feature_width
        return Work(4e-9 * self.steps * size.images * weights, 8 * weights)
